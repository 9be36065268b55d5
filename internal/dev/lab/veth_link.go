package lab

import (
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/engine/afpacket"
)

// VethLink carries frames through the kernel, from a packet socket to an engine.
type VethLink struct {
	// Engine is packet, xdp or auto.
	Engine string

	veth   *Veth
	sender *afpacket.Socket
}

// Connect implements demo.Link. The link is one-way: no reply reaches the switch.
func (l *VethLink) Connect(t *config.Telemetry, _ func([]byte)) (eng engine.Engine, err error) {
	t.Addr = demo.DocumentationAddr(t)
	l.veth, err = NewVeth("link")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	l.sender, err = l.veth.Sender()
	if err != nil {
		return nil, err
	}
	return l.veth.Engine(l.Engine)
}

// Send implements demo.Link.
func (l *VethLink) Send(frames [][]byte) { l.sender.Send(frames) }

// Close implements demo.Link. What it cannot release goes with the namespace.
func (l *VethLink) Close() {
	if l.sender != nil {
		_ = l.sender.Close()
	}
	_ = l.veth.Close()
}
