package bench

import (
	"fmt"

	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// responderStage has the software responder check frames and write them to the rings.
func responderStage(name string, r rings) (stage, error) {
	responder := new(engine.Responder)
	sender := engine.Peer{Form: roce.V2IPv4, Transport: roce.UC, Addr: benchPath.Src}
	var qps []engine.QueuePair
	var endpoints []engine.Endpoint
	for _, ring := range r {
		q, err := responder.Open(sender, ring.Bytes(), benchPath.DstMAC, benchPath.Dst)
		if err != nil {
			return stage{}, err
		}
		qps = append(qps, q)
		endpoints = append(endpoints, q.Endpoint())
	}
	source := newFrameSource(r, endpoints)
	receiver := responder.NewReceiver(nil)
	return stage{
		name:    name,
		size:    frameStep,
		prepare: source.next,
		step:    func() { receiver.Handle(source.frames) },
		check: func() error {
			for _, q := range qps {
				causes, _ := q.Causes()
				if causes != (engine.Causes{}) {
					return fmt.Errorf("it finds fault with good frames: %+v", causes)
				}
			}
			return source.checkRings()
		},
	}, nil
}

func naiveResponderStage(ring *store.Ring) stage {
	to := engine.Endpoint{QP: 9, RKey: engine.Random(), VA: 1 << 32}
	q := &naiveQP{mac: benchPath.DstMAC, src: benchPath.Src.As4(), dst: benchPath.Dst.As4(), rkey: to.RKey, va: to.VA, region: ring.Bytes()}
	responder := &naiveResponder{scratch: make([]byte, 2*engine.PathMTU), qps: map[uint32]*naiveQP{to.QP: q}}
	source := newFrameSource(rings{ring}, []engine.Endpoint{to})
	return stage{
		name:    "responder-naive",
		size:    frameStep,
		prepare: source.next,
		step:    func() { responder.handle(source.frames) },
		check:   source.checkRings,
	}
}
