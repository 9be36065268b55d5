package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/ringtap/ringtap/internal/engine/rdma"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/roce"
)

// Kinds are the values of Options.Kind. Nothing outside its process can send to the memory engine.
var Kinds = []string{"auto", "verbs", "xdp", "packet", "udp", "memory"}

// Options chooses an engine.
type Options struct {
	Kind string
	// Interface names where frames come in. Without it, they come to a UDP socket.
	Interface string
	// Addr, if valid, is where switches send to.
	Addr netip.AddrPort
	// RingSize is the size of a stream's ring, which a NIC must be allowed to lock.
	RingSize int64
	// CPUs are for the threads of a software engine.
	CPUs host.CPUs
	// Probes, if valid, is where host probes connect to.
	Probes netip.AddrPort
	Log    *slog.Logger
}

// Start starts the engine that opts asks for. For auto it takes the best that works, and says why.
func Start(opts Options) (eng Engine, why string, err error) {
	if eng, why, err = startForFrames(opts); err == nil && opts.Probes.IsValid() {
		eng, err = ListenForProbes(eng, opts.Probes, opts.Log)
	}
	return eng, why, err
}

func startForFrames(opts Options) (eng Engine, why string, err error) {
	switch {
	case opts.Kind == "auto" && opts.Probes.IsValid() && opts.Interface == "" && !opts.Addr.IsValid():
		return NewMemory(chunkSize, false), "with no --interface, only probes send here", nil
	case opts.Kind == "memory":
		return NewMemory(chunkSize, false), "", nil
	case opts.Interface == "" && opts.Kind == "auto":
		eng, err = startUDP(opts)
		return eng, "every faster engine needs --interface", err
	case opts.Interface == "" && opts.Kind == "udp":
		eng, err = startUDP(opts)
		return eng, "", err
	case opts.Interface == "":
		return nil, "", errors.New("the " + opts.Kind + " engine needs to know where frames come in: give --interface")
	}
	port, err := FindPort(opts.Interface, opts.Addr.Addr())
	if err != nil {
		return nil, "", err
	}
	if opts.Kind != "auto" {
		eng, err = startOn(port, opts.Kind, opts)
		return eng, "", err
	}
	var reasons []string
	for _, kind := range Kinds[1 : len(Kinds)-1] {
		if eng, err = startOn(port, kind, opts); err == nil {
			return eng, cmp.Or(strings.Join(reasons, "; "), port.Name+" has an RDMA device"), nil
		}
		reasons = append(reasons, fmt.Sprintf("not %s, because %v", kind, err))
	}
	return nil, "", errors.New("no engine works: " + strings.Join(reasons, "\n"))
}

func startOn(port Port, kind string, opts Options) (Engine, error) {
	switch kind {
	case "verbs":
		v, err := OpenVerbs(port, opts.Log)
		if limit, limited := host.LockLimit(); err == nil && limited && limit <= opts.RingSize {
			err = errors.Join(rdma.LockError(opts.RingSize, limit), v.Close())
		}
		return v, err
	case "xdp":
		return ListenXDP(port, opts.CPUs)
	case "packet":
		return ListenPacket(port, opts.CPUs)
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
	u, err := ListenUDP(opts.Addr, opts.CPUs)
	if err != nil {
		return nil, err
	}
	if granted, asked := u.Buffer(); granted < asked {
		opts.Log.Warn("the socket's buffer is small, so bursts may be lost: raise the sysctl net.core.rmem_max",
			"granted", units.Size(int64(granted)), "asked", units.Size(int64(asked)))
	}
	return u, nil
}
