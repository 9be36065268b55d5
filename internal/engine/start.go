package engine

import (
	"errors"
	"log/slog"
	"net/netip"

	"github.com/ringtap/ringtap/internal/units"
	"github.com/ringtap/ringtap/roce"
)

// Kinds are the values of Options.Kind. Nothing outside its process can send to the memory engine.
var Kinds = []string{"auto", "packet", "udp", "memory"}

// Options chooses an engine.
type Options struct {
	Kind string
	// Interface names where frames come in. Without it, they come to a UDP socket.
	Interface string
	// Addr, if valid, is where switches send to.
	Addr netip.AddrPort
	Log  *slog.Logger
}

// Start starts the engine that opts asks for.
func Start(opts Options) (Engine, error) {
	switch {
	case opts.Kind == "memory":
		return NewMemory(chunkSize, false), nil
	case opts.Interface == "" && (opts.Kind == "auto" || opts.Kind == "udp"):
		return startUDP(opts)
	case opts.Interface == "":
		return nil, errors.New("the " + opts.Kind + " engine needs to know where frames come in: give --interface")
	}
	port, err := FindPort(opts.Interface, opts.Addr.Addr())
	if err != nil {
		return nil, err
	}
	if opts.Kind != "udp" {
		return ListenPacket(port)
	}
	if !opts.Addr.IsValid() {
		addr, err := port.AddrFor(Peer{Form: roce.V2IPv4, Addr: netip.IPv4Unspecified()})
		if err != nil {
			return nil, err
		}
		opts.Addr = netip.AddrPortFrom(addr, roce.UDPPort)
	}
	return startUDP(opts)
}

func startUDP(opts Options) (Engine, error) {
	if !opts.Addr.IsValid() {
		opts.Addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), roce.UDPPort)
	}
	u, err := ListenUDP(opts.Addr)
	if err != nil {
		return nil, err
	}
	if granted, asked := u.Buffer(); granted < asked {
		opts.Log.Warn("the socket's buffer is small, so bursts may be lost: raise the sysctl net.core.rmem_max",
			"granted", units.Size(int64(granted)), "asked", units.Size(int64(asked)))
	}
	return u, nil
}
