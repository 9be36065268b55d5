package output

import (
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// This file names what RoCE packets do.

var operationWords = map[roce.Operation]string{
	roce.SendFirst: "send first", roce.SendMiddle: "send middle", roce.SendLast: "send last", roce.SendOnly: "send only",
	roce.SendLastImmediate: "send last", roce.SendOnlyImmediate: "send only",
	roce.SendLastInvalidate: "send last", roce.SendOnlyInvalidate: "send only",
	roce.WriteFirst: "write first", roce.WriteMiddle: "write middle", roce.WriteLast: "write last", roce.WriteOnly: "write only",
	roce.WriteLastImmediate: "write last", roce.WriteOnlyImmediate: "write only",
	roce.ReadRequest: "read request", roce.ReadResponseOnly: "read response",
	roce.ReadResponseFirst: "read response first", roce.ReadResponseMiddle: "read response middle",
	roce.ReadResponseLast: "read response last",
	roce.Acknowledge:      "ACK or NAK", roce.AtomicAcknowledge: "atomic ACK",
	roce.CompareSwap: "compare and swap", roce.FetchAdd: "fetch and add", roce.AtomicWrite: "atomic write",
	roce.Resync: "resync", roce.Flush: "flush",
}

// OpcodeText names an opcode's operation. It is empty for one that is reserved, or a vendor's.
func OpcodeText(opcode roce.Opcode) string {
	switch opcode.Transport() {
	case roce.CNP:
		return "CNP"
	case roce.RC, roce.UC, roce.RD, roce.UD, roce.XRC:
		return operationWords[opcode.Operation()]
	}
	return ""
}

// operationText is OpcodeText for a record, which can tell an ACK from a NAK. It is empty if the packet is not RoCE.
func operationText(r *store.Record) string {
	bth, aeth := r.RoCE()
	if bth == nil {
		return ""
	}
	opcode := bth.Opcode()
	hasAETH := opcode.Transport() == roce.RC || opcode.Transport() == roce.XRC
	switch {
	case opcode.Operation() != roce.Acknowledge || !hasAETH:
		return OpcodeText(opcode)
	case roce.Syndrome(aeth >> 24).IsNAK():
		return "NAK"
	}
	return "ACK"
}
