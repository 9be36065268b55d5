package books

import "time"

// Status is all of a collector's books at one moment.
type Status struct {
	Now time.Time
	// Streams is the open streams and the latest closed ones, oldest first.
	Streams []Stream
	// Switches is in the order of their names.
	Switches   []Switch
	Device     Device
	ICRCKernel string
	// HistoryError says why the history cannot be written just now, or is nil.
	HistoryError error
	// HistoryLags means that records pile up before the history's encoders.
	HistoryLags bool
	Mirrors     []MirrorListener
}

// MirrorListener is an address at which mirrors are taken.
type MirrorListener struct {
	Kind    string
	Address string
	// Refused counts the packets that reached no stream, by cause.
	Refused map[string]uint64
}

// Switch is a switch that the collector has heard of.
type Switch struct {
	Name string
	// Counters is nil, and Relayed zero, until a controller has relayed them.
	Counters *SwitchCounters
	Relayed  time.Time
}

// SwitchCounters is what a switch has counted since its pipeline was loaded.
type SwitchCounters struct {
	// Matched counts the packets that the watchlist chose.
	Matched uint64
	// Cloned counts the clones of them that ingress asked for.
	Cloned uint64
	// Sent counts frames, over all streams to all collectors.
	Sent uint64
	// Unaccounted counts those of them that no known stream's ledger holds. It is nil if the controller cannot tell.
	Unaccounted *uint64

	// Of the matched packets, ProgramDropped counts those that the program dropped, QueueDropped those that a queue dropped
	// or still holds, and DropsCapped those whose records a drop cap held back. Each is nil if the program cannot count it.
	ProgramDropped, QueueDropped, DropsCapped *uint64
}

// Dropped returns how many clones the switch did not send: those over its rate cap, and those that it lost,
// as in a full mirror buffer or at a congested collector port.
func (c SwitchCounters) Dropped() uint64 { return c.Cloned - min(c.Cloned, c.Sent) }

// Device is the engine, and what it counts for all streams together.
type Device struct {
	Engine   string
	Name     string
	Counters map[string]uint64
	// Reason says why the engine was chosen, if the user left that open.
	Reason string
	// Obstacle says why frames from the wire may not reach the engine, or is empty.
	Obstacle string
}
