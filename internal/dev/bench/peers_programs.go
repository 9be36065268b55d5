package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
)

// peer is a program that takes frames from an interface. Each runs in a process of its own.
type peer struct {
	name, settings string
	// In command, SELF is this program, IF the interface, and DIR a directory in memory.
	command string
	// ready and counted match what it prints when it takes frames, and how many it has when it is stopped.
	ready, counted string
	// wait is how long it may keep frames back.
	wait       time.Duration
	needsAddr  bool
	isRingtaps bool
}

const (
	tcpdump = "tcpdump -i IF -n -p -B 131072 -s 256 -Z root -w "
	testpmd = "dpdk-testpmd -l 0-1 --no-huge -m 512 --no-pci --no-shconf --no-telemetry --log-level=notice --vdev=%s,iface=IF%s " +
		"-- --forward-mode=rxonly --total-num-mbufs=32768 --burst=64 --no-mlockall --stats-period 1"
)

var peers = []peer{
	{name: "tcpdump", settings: "-w to tmpfs, 128MiB buffer", command: tcpdump + "DIR/frames.pcap", ready: "listening on", counted: `(\d+) packets? captured`, wait: 1100 * time.Millisecond},
	{name: "tcpdump-null", settings: "-w /dev/null, which keeps nothing", command: tcpdump + os.DevNull, ready: "listening on", counted: `(\d+) packets? captured`, wait: 1100 * time.Millisecond},
	{name: "udp-socket", settings: "recvmmsg of 256, 32MiB buffer, counting only", command: "SELF receive udp-socket IF", ready: "ready", counted: `received (\d+)`, needsAddr: true},
	{name: "dpdk", settings: "testpmd rxonly on net_af_xdp", command: fmt.Sprintf(testpmd, "net_af_xdp", ",busy_budget=0"), ready: "NIC statistics", counted: `(?s)Accumulated.*?RX-packets: (\d+)`},
	{name: "dpdk", settings: "testpmd rxonly on net_af_packet", command: fmt.Sprintf(testpmd, "net_af_packet", ",framecnt=16384"), ready: "NIC statistics", counted: `(?s)Accumulated.*?RX-packets: (\d+)`},
	{name: "ringtap-packet", settings: "ICRC, ring, seals and ledger", command: "SELF receive packet IF", ready: `ready (\S+)\n`, counted: `received (\d+)`, isRingtaps: true},
	{name: "ringtap-xdp", settings: "ICRC, ring, seals and ledger", command: "SELF receive xdp IF", ready: `ready (\S+)\n`, counted: `received (\d+)`, isRingtaps: true},
	{name: "ringtap-probe", settings: "the host probe: parses, seals and discards", command: "SELF receive probe IF", ready: "ready", counted: `received (\d+)`},
}

// receiver is a peer that runs.
type receiver struct {
	*lab.Process
	peer    *peer
	dir     string
	service string // where a collector listens
}

func (p *peer) start(veth *lab.Veth) (r *receiver, err error) {
	r = &receiver{peer: p}
	if p.needsAddr {
		if err := veth.GiveAddress(); err != nil {
			return nil, err
		}
	}
	if r.dir, err = os.MkdirTemp("/dev/shm", "ringtap-bench-"); err != nil {
		return nil, err
	}
	words := strings.Fields(strings.NewReplacer("SELF", "/proc/self/exe", "IF", veth.Far.Name, "DIR", r.dir).Replace(p.command))
	if _, err = exec.LookPath(words[0]); err != nil {
		err = fmt.Errorf("%s is not installed", words[0])
	} else {
		cmd := exec.Command(words[0], words[1:]...)
		if !strings.HasPrefix(p.command, "SELF") { // C programs keep back what they print to a pipe
			cmd = exec.Command("stdbuf", append([]string{"-oL"}, words...)...)
		}
		cmd.Env = append(os.Environ(), "RUNTIME_DIRECTORY="+r.dir)
		r.Process, err = lab.Start(cmd)
	}
	if err == nil {
		var match []string
		if match, err = r.Await(p.ready, 30*time.Second); err != nil {
			lines := strings.Split(strings.TrimSpace(r.Output()), "\n")
			err = fmt.Errorf("it does not start: %s", lines[len(lines)-1])
		} else if p.isRingtaps {
			r.service = match[1]
		}
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// count stops the peer, and returns how many frames it got.
func (r *receiver) count() (float64, error) {
	time.Sleep(r.peer.wait)
	r.Stop()
	match, err := r.Await(r.peer.counted, 0)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(match[1], 64)
}

func (r *receiver) close() {
	if r.Process != nil {
		r.Kill()
	}
	_ = os.RemoveAll(r.dir) // the results matter more than a leftover
}
