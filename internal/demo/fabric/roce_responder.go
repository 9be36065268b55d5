package fabric

import "github.com/ringtap/ringtap/roce"

// responder takes packets in order. In a storm its NIC discards some, behind the last switch, where no record shows a drop.
type responder struct {
	qpEnd
	storms   bool
	expected roce.PSN
	messages uint32
	hasNAKed bool // and has not had the packet that it asked for
}

func (r *responder) receive(p *packet) {
	if p.trafficClass&congestionMark == congestionMark {
		r.send(cnpClass, roce.CNP.Opcode(1), 0, nil, cnpSize)
	}
	bth := roce.BTH(p.extra)
	isLast := endsMessage(bth.Opcode())
	isFirst := bth.Opcode().Operation() == roce.SendFirst
	mayFail := r.storms && !r.hasNAKed && !isLast
	ahead := bth.PSN().Sub(r.expected)
	switch {
	case ahead < 0 && isLast:
		r.answer(bth.PSN(), roce.Ack)
	case ahead > 0 && !r.hasNAKed:
		r.answer(r.expected, roce.NAKSequence)
	case ahead != 0: // a repeat, or what was on its way behind a NAK
	case mayFail && isFirst && r.network.stormStrikes(stormNotReady):
		r.answer(r.expected, notReady)
	case mayFail && r.network.stormStrikes(stormDiscards): // the next packet draws the NAK
	default:
		r.hasNAKed = false
		r.expected = r.expected.Add(1)
		if isLast {
			r.messages++
			r.answer(bth.PSN(), roce.Ack)
		}
	}
}

func (r *responder) answer(psn roce.PSN, syndrome roce.Syndrome) {
	r.hasNAKed = syndrome.IsNAK()
	aeth := be.AppendUint32(nil, r.messages)
	aeth[0] = byte(syndrome)
	r.send(roceClass, roce.RC.Opcode(roce.Acknowledge), psn, aeth, 0)
}
