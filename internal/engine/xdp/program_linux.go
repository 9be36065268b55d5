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

// asLoaded returns a 16-bit field of a packet as a load gives it: with its bytes in network order.
func asLoaded(n uint16) int32 {
	return int32(binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, n)))
}

// program redirects a RoCE frame to its queue's socket if its queue pair and
// destination are claimed. Every other frame goes on to the kernel.
func program(claims, sockets *ebpf.Map) asm.Instructions {
	const (
		// Registers. R6 to R9 keep their values across a call.
		context   = asm.R6
		packet    = asm.R7 // moves on to the IP header or GRH
		end       = asm.R8
		qp        = asm.R9
		scratch   = asm.R1
		etherType = asm.R2

		// Offsets in struct xdp_md.
		dataOffset  = 0
		endOffset   = 4
		queueOffset = 16

		// Offsets on the stack.
		key     = -4
		address = -24

		pass = 2 // XDP_PASS
	)
	var code asm.Instructions
	// emit adds instructions, with a label on the first unless that is empty.
	emit := func(label string, instructions ...asm.Instruction) {
		instructions[0] = instructions[0].WithSymbol(label)
		code = append(code, instructions...)
	}
	// need passes the frame on unless it has so many bytes more.
	need := func(label string, bytes int32) {
		emit(label,
			asm.Mov.Reg(scratch, packet),
			asm.Add.Imm(scratch, bytes),
			asm.JGT.Reg(scratch, end, "pass"))
	}
	// expect passes the frame on unless a field has this value.
	expect := func(offset int16, size asm.Size, value int32) {
		emit("",
			asm.LoadMem(scratch, packet, offset, size),
			asm.JNE.Imm(scratch, value, "pass"))
	}
	// take copies a destination address of so many 32-bit words to the stack,
	// loads the queue pair's number from the BTH, and goes on to look up the claim.
	take := func(destination, words, bth int16) {
		for word := range words {
			emit("",
				asm.LoadMem(scratch, packet, destination+4*word, asm.Word),
				asm.StoreMem(asm.RFP, address+4*word, scratch, asm.Word))
		}
		emit("",
			asm.LoadMem(qp, packet, bth+4, asm.Word),
			asm.Ja.Label("claimed"))
	}

	// Find the frame's bounds, and clear the address.
	emit("",
		asm.Mov.Reg(context, asm.R1),
		asm.LoadMem(packet, context, dataOffset, asm.Word),
		asm.LoadMem(end, context, endOffset, asm.Word),
		asm.Mov.Imm(scratch, 0),
		asm.StoreMem(asm.RFP, address, scratch, asm.DWord),
		asm.StoreMem(asm.RFP, address+8, scratch, asm.DWord))

	// Ethernet, with at most one VLAN tag.
	need("", 18)
	emit("",
		asm.LoadMem(etherType, packet, 12, asm.Half),
		asm.JNE.Imm(etherType, asLoaded(0x8100), "network"),
		asm.LoadMem(etherType, packet, 16, asm.Half),
		asm.Add.Imm(packet, 4))
	emit("network",
		asm.Add.Imm(packet, 14),
		asm.JEq.Imm(etherType, asLoaded(0x0800), "ipv4"),
		asm.JEq.Imm(etherType, asLoaded(0x86dd), "ipv6"),
		asm.JNE.Imm(etherType, asLoaded(roce.EtherTypeV1), "pass"))

	// RoCE v1: a GRH and the BTH.
	need("", 40+12)
	take(24, 4, 40)

	// IPv4 without options, UDP and the BTH.
	need("ipv4", 28+12)
	expect(0, asm.Byte, 0x45)
	expect(9, asm.Byte, 17)
	expect(20+2, asm.Half, asLoaded(roce.UDPPort))
	take(16, 1, 28)

	// IPv6, UDP and the BTH.
	need("ipv6", 48+12)
	expect(6, asm.Byte, 17)
	expect(40+2, asm.Half, asLoaded(roce.UDPPort))
	take(24, 4, 48)

	// Look up the claim, and compare its queue pair and then its address.
	emit("claimed",
		asm.HostTo(asm.BE, qp, asm.Word),
		asm.And.Imm(qp, 0xffffff),
		asm.Mov.Reg(scratch, qp),
		asm.And.Imm(scratch, int32(claims.MaxEntries()-1)),
		asm.StoreMem(asm.RFP, key, scratch, asm.Word),
		asm.LoadMapPtr(asm.R1, claims.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, key),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.LoadMem(scratch, asm.R0, 0, asm.Word),
		asm.JNE.Reg(scratch, qp, "pass"))
	for word := range int16(4) {
		emit("",
			asm.LoadMem(asm.R1, asm.R0, 4+4*word, asm.Word),
			asm.LoadMem(asm.R2, asm.RFP, address+4*word, asm.Word),
			asm.JNE.Reg(asm.R1, asm.R2, "pass"))
	}

	// Redirect the frame to its queue's socket. If the queue has none, it is passed on.
	emit("",
		asm.LoadMapPtr(asm.R1, sockets.FD()),
		asm.LoadMem(asm.R2, context, queueOffset, asm.Word),
		asm.Mov.Imm(asm.R3, pass),
		asm.FnRedirectMap.Call(),
		asm.Return())
	emit("pass",
		asm.Mov.Imm(asm.R0, pass),
		asm.Return())
	return code
}
