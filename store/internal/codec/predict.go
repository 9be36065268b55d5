package codec

// This file turns fields into their differences from what their flows predict, and back.

// The top byte of a record's sizes is its choices. Bit k says that number k is what the peer predicts.
const (
	choicesShift = 56
	formChanged  = 1 << 4 // the record's form is not that of the flow's last one
)

const flagsSYNOrFIN = 0x03

// flowState is what a flow's records so far predict of its next.
type flowState struct {
	// numbers are the sequence number, the acknowledgement, the timestamp and its echo.
	numbers [4]uint32
	sizes   uint64
	// isTCP is all ones or zero, and so is unseen, which means that the flow has had no record yet.
	isTCP, unseen uint32
	// peer is the flow in the other direction, or 0.
	peer uint32
	form uint32

	// Only the encoder keeps these. last is the index of the latest record.
	last, packets, bytes uint32
	_                    [3]uint32 // fills a cache line
}

// A change of form is a word: the new form's number, and above it the number of the one that the flow had.
const oldFormShift = 32

// predictPortable replaces the fields of a block by their differences, and adds the distances to the arrivals.
// It puts the changes of form into changes, which has room for one for each record, and returns their number.
func predictPortable(states []flowState, c *chunk, arrivals, changes []uint64) (changed int) {
	for i, flow := range c.flows {
		s := &states[flow]
		peer := &states[s.peer]
		numbers := [4]uint32{uint32(c.sequences[i]), uint32(c.sequences[i] >> 32), uint32(c.stamps[i]), uint32(c.stamps[i] >> 32)}
		size := c.sizes[i]

		var steps [4]uint64
		var choices uint32
		for k, number := range &numbers {
			mirrored := peer.numbers[k^1]
			own := s.numbers[k] | mirrored&s.unseen
			chosen := oneIf(number == mirrored) & oneIf(number != own)
			choices |= chosen << k
			steps[k] = uint64(zigzag32(number-own) & (chosen - 1))
		}
		isNew := oneIf(c.forms[i] != s.form)
		choices |= isNew * formChanged
		changes[changed] = uint64(c.forms[i]) | uint64(s.form)<<oldFormShift
		changed += int(isNew)

		c.sequences[i] = steps[0] | steps[1]<<32
		c.stamps[i] = steps[2] | steps[3]<<32
		c.sizes[i] = uint64(replaced(uint16(s.sizes), uint16(size))) |
			uint64(zigzag16(uint16(size>>16)-uint16(s.sizes>>16)))<<16 |
			uint64(zigzag16(uint16(size>>32)-uint16(s.sizes>>32)))<<32 |
			uint64(replaced(uint16(s.sizes>>48), uint16(size>>48)))<<48 |
			uint64(choices)<<choicesShift
		arrivals[i] |= uint64((uint32(i) - s.last) &^ s.unseen)

		s.form = c.forms[i]
		s.last = uint32(i)
		s.packets++
		s.bytes += uint32(c.frameLens[i])
		s.advance(&numbers, size)
	}
	return changed
}

// restorePortable is the reverse of predictPortable, given each record's flow. It fills in the forms.
// Changes has the new forms' numbers alone, and an entry for each record, used or not.
func restorePortable(states []flowState, c *chunk, changes []uint64) (changed int) {
	for i, flow := range c.flows {
		s := &states[flow]
		peer := &states[s.peer]
		steps := [4]uint32{uint32(c.sequences[i]), uint32(c.sequences[i] >> 32), uint32(c.stamps[i]), uint32(c.stamps[i] >> 32)}
		step := c.sizes[i]
		choices := uint32(step >> choicesShift)

		var numbers [4]uint32
		for k := range numbers {
			mirrored := peer.numbers[k^1]
			own := s.numbers[k] | mirrored&s.unseen
			chosen := -(choices >> k & 1)
			numbers[k] = mirrored&chosen | (own+unzigzag32(steps[k]))&^chosen
		}
		size := uint64(replaced(uint16(s.sizes), uint16(step))) |
			uint64(uint16(s.sizes>>16)+unzigzag16(uint16(step>>16)))<<16 |
			uint64(uint16(s.sizes>>32)+unzigzag16(uint16(step>>32)))<<32 |
			uint64(replaced(uint16(s.sizes>>48), uint16(step>>48)&0xff))<<48
		isNew := oneIf(choices&formChanged != 0)
		s.form = uint32(changes[changed])&-isNew | s.form&(isNew-1)
		changed += int(isNew)

		c.sequences[i] = uint64(numbers[0]) | uint64(numbers[1])<<32
		c.stamps[i] = uint64(numbers[2]) | uint64(numbers[3])<<32
		c.sizes[i] = size
		c.forms[i] = s.form
		s.advance(&numbers, size)
	}
	return changed
}

// advance predicts the record after one with these fields.
func (s *flowState) advance(numbers *[4]uint32, size uint64) {
	payload := uint32(uint16(size)) - noPayload + oneIf(size>>48&flagsSYNOrFIN != 0)
	s.numbers[0] = numbers[0] + payload&s.isTCP
	s.numbers[1] = numbers[1]
	s.numbers[2] = numbers[2]
	s.numbers[3] = numbers[3]

	id := uint16(size >> 16)
	id += uint16(oneIf(id != 0)) // a host that sends 0 keeps to it
	s.sizes = size&^(0xffff<<16) | uint64(id)<<16
	s.unseen = 0
}

// replaced exchanges old and 0, and leaves any other value as it is. So it is its own reverse.
func replaced(old, value uint16) uint16 {
	return value ^ old&-uint16(oneIf(value == old)|oneIf(value == 0))
}
