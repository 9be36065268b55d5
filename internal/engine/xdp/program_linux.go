package xdp

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/ringtap/ringtap/roce"
)

// claimValue is an entry of the claims map, at the queue pair's number modulo its size.
type claimValue struct {
	QP   uint32
	Addr [16]byte // IPv4 is in the first four, and the rest is zero
}

// wire returns a 16-bit number as a load from a packet gives it.
func wire(n uint16) int32 {
	return int32(binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, n)))
}

// program redirects a RoCE frame to its queue's socket if its queue pair and
// destination are claimed. Every other frame goes on to the kernel.
func program(claims, sockets *ebpf.Map) asm.Instructions {
	const (
		context, packet, end, qp = asm.R6, asm.R7, asm.R8, asm.R9
		scratch, etherType       = asm.R1, asm.R2

		dataOffset, endOffset, queueOffset = 0, 4, 16 // in struct xdp_md
		key, address                       = -4, -24  // on the stack
		pass                               = 2        // XDP_PASS
	)
	var code asm.Instructions
	emit := func(label string, instructions ...asm.Instruction) {
		instructions[0] = instructions[0].WithSymbol(label)
		code = append(code, instructions...)
	}
	need := func(label string, bytes int32) {
		emit(label, asm.Mov.Reg(scratch, packet), asm.Add.Imm(scratch, bytes), asm.JGT.Reg(scratch, end, "pass"))
	}
	expect := func(offset int16, size asm.Size, value int32) {
		emit("", asm.LoadMem(scratch, packet, offset, size), asm.JNE.Imm(scratch, value, "pass"))
	}
	// take notes the destination, of some words, and the queue pair.
	take := func(destination, words, bth int16) {
		for word := range words {
			emit("", asm.LoadMem(scratch, packet, destination+4*word, asm.Word), asm.StoreMem(asm.RFP, address+4*word, scratch, asm.Word))
		}
		emit("", asm.LoadMem(qp, packet, bth+4, asm.Word), asm.Ja.Label("claimed"))
	}

	emit("", asm.Mov.Reg(context, asm.R1), asm.LoadMem(packet, context, dataOffset, asm.Word), asm.LoadMem(end, context, endOffset, asm.Word),
		asm.Mov.Imm(scratch, 0), asm.StoreMem(asm.RFP, address, scratch, asm.DWord), asm.StoreMem(asm.RFP, address+8, scratch, asm.DWord))
	need("", 18)
	emit("", asm.LoadMem(etherType, packet, 12, asm.Half), asm.JNE.Imm(etherType, wire(0x8100), "network"),
		asm.LoadMem(etherType, packet, 16, asm.Half), asm.Add.Imm(packet, 4))
	emit("network", asm.Add.Imm(packet, 14),
		asm.JEq.Imm(etherType, wire(0x0800), "ipv4"), asm.JEq.Imm(etherType, wire(0x86dd), "ipv6"), asm.JNE.Imm(etherType, wire(roce.EtherTypeV1), "pass"))

	need("", 40+12)
	take(24, 4, 40)

	need("ipv4", 28+12)
	expect(0, asm.Byte, 0x45)
	expect(9, asm.Byte, 17)
	expect(20+2, asm.Half, wire(roce.UDPPort))
	take(16, 1, 28)

	need("ipv6", 48+12)
	expect(6, asm.Byte, 17)
	expect(40+2, asm.Half, wire(roce.UDPPort))
	take(24, 4, 48)

	emit("claimed", asm.HostTo(asm.BE, qp, asm.Word), asm.And.Imm(qp, 0xffffff),
		asm.Mov.Reg(scratch, qp), asm.And.Imm(scratch, int32(claims.MaxEntries()-1)), asm.StoreMem(asm.RFP, key, scratch, asm.Word),
		asm.LoadMapPtr(asm.R1, claims.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, key), asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"), asm.LoadMem(scratch, asm.R0, 0, asm.Word), asm.JNE.Reg(scratch, qp, "pass"))
	for word := range int16(4) {
		emit("", asm.LoadMem(asm.R1, asm.R0, 4+4*word, asm.Word), asm.LoadMem(asm.R2, asm.RFP, address+4*word, asm.Word), asm.JNE.Reg(asm.R1, asm.R2, "pass"))
	}
	emit("", asm.LoadMapPtr(asm.R1, sockets.FD()), asm.LoadMem(asm.R2, context, queueOffset, asm.Word), asm.Mov.Imm(asm.R3, pass),
		asm.FnRedirectMap.Call(), asm.Return())
	emit("pass", asm.Mov.Imm(asm.R0, pass), asm.Return())
	return code
}
