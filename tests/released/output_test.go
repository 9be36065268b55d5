package released

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/dev/testkit"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// outputs gathers the fields that a build's commands print and export.
type outputs struct {
	*testing.T
	build   *build
	json    list
	csv     list
	parquet list
}

// TestOutputFields makes each command of the collector and the controller give a value for every field that it can.
func TestOutputFields(t *testing.T) {
	o := &outputs{T: t, build: subject(t), json: list{}, csv: list{}, parquet: list{}}
	o.addDemo()
	o.addServices()
	o.addRareStatus()

	guardJSON(t, "json.tsv", o.json)
	guard(t, "csv.tsv", o.csv)
	guard(t, "parquet.tsv", o.parquet)
}

// addDemo runs a demo that loses and damages frames, and asks about what it left.
func (o *outputs) addDemo() {
	dir := o.TempDir()
	history := filepath.Join(dir, "history")
	sent := filepath.Join(dir, "sent.pcap")
	demo := o.build.command("collector", "demo", "--json", "--link", "memory", "--count", "2000", "--ring", "1MiB",
		"--drop", "5", "--corrupt", "9", "--store", history, "--wire", sent)
	o.json.addJSON(o.T, "collector demo --json", output(o.T, demo))
	o.addAnswers(history)

	tables := filepath.Join(dir, "parquet")
	output(o.T, o.build.command("collector", "export", "--store", history, "--format", "parquet", "--out", tables))
	o.parquet.addParquet(o.T, "collector export", tables)

	verify := o.build.command("collector", "verify", "--json", withFaults(o.T, sent))
	o.json.addJSON(o.T, "collector verify --json", outputOfFailure(o.T, 1, verify))
}

// withFaults copies a pcap file of frames of one size. The copy lacks the second frame, and its last has a bad ICRC.
func withFaults(t *testing.T, pcap string) string {
	t.Helper()
	const fileHeader, frames = 24, 2000
	content := []byte(readFile(t, pcap))
	entry := (len(content) - fileHeader) / frames
	content[len(content)-1] ^= 1
	return testkit.WriteFile(t, "faults.pcap", append(content[:fileHeader+entry], content[fileHeader+2*entry:]...))
}

// addAnswers asks every question of a history, in every format for programs.
func (o *outputs) addAnswers(history string) {
	ask := func(question string) string {
		return output(o.T, o.build.command("collector", append(strings.Fields(question), "--store", history)...))
	}
	for _, question := range []string{"query", "flows", "bursts"} {
		for _, flags := range []string{" --json", " --format jsonl"} {
			o.json.addJSON(o.T, "collector "+question+flags, ask(question+flags))
		}
		o.csv.addCSV(o.T, "collector "+question, ask(question+" --format csv"))
	}
	o.json.addJSON(o.T, "collector smc --json", ask("smc --json --subnet 10.0.0.0/8"))
}

// addServices runs the commands that need a switch or a collector: first with both up, then with the collector down.
func (o *outputs) addServices() {
	b := o.build
	s := newSite(o.T)
	send := s.startSoftSwitch(b)
	collector := s.startCollector(b)
	o.json.addJSON(o.T, "controller apply --json", output(o.T, s.controller(b, "apply", "--json")))

	frames := connection()
	tailJSONFlag := s.startTail(b, "--json", len(frames))
	tailJSON := s.startTail(b, "--format=json", len(frames))
	tailJSONL := s.startTail(b, "--format=jsonl", len(frames))
	tailCSV := s.startTail(b, "--format=csv", len(frames))
	for _, frame := range frames {
		send(frame)
	}
	o.json.addJSON(o.T, "collector tail --json", tailJSONFlag())
	o.json.addJSON(o.T, "collector tail --format json", tailJSON())
	o.json.addJSON(o.T, "collector tail --format jsonl", tailJSONL())
	o.csv.addCSV(o.T, "collector tail", tailCSV())

	// A burst names its ingress port only if that is tap-only.
	s.writeConfig("tap_only: [1]")
	output(o.T, s.controller(b, "apply", "--election-id", "20"))
	s.offer(1)
	s.awaitCollected(b, len(frames)+1)

	// A doctor's verdict depends on the machine. Its fields do not, and a doctor that printed none fails the guard.
	diagnosis, _ := try(s.client(b, "doctor", "--json", "--engine", "udp", "--address", s.ip, "--ring", "1MiB"))
	o.json.addJSON(o.T, "collector doctor --json", diagnosis)
	diagnosis, _ = try(s.controller(b, "doctor", "--json"))
	o.json.addJSON(o.T, "controller doctor --json", diagnosis)

	o.json.addJSON(o.T, "controller status --json", output(o.T, s.controller(b, "status", "--json")))
	o.json.addJSON(o.T, "controller remove --json", s.remove(b, "--json"))
	o.json.addJSON(o.T, "controller status --json", output(o.T, s.controller(b, "status", "--json")))
	o.json.addJSON(o.T, "collector status --json", output(o.T, s.client(b, "status", "--json")))

	collector.Stop()
	o.addAnswers(s.history)
	o.parquet.addParquet(o.T, "collector serve --export", s.parquet)

	// With a device id that the switch does not have, each of these has an error to report.
	s.writeConfig("device_id: 7")
	for _, command := range []string{"apply", "status", "remove"} {
		o.json.addJSON(o.T, "controller "+command+" --json", outputOfFailure(o.T, 2, s.controller(b, command, "--json")))
	}
}

// connection returns the frames of a TCP connection in a VLAN: a handshake, data, and its acknowledgement.
func connection() [][]byte {
	const syn, ack = 0x02, 0x10
	fromClient := func(seq, acknowledged uint32, flags byte, payload int) []byte {
		packet := testkit.IPv4(1, 2, protoTCP, 0, testkit.TCP(40000, 443, seq, acknowledged, flags, nil, payload))
		return testkit.Ethernet(packet, etherTypeVLAN, etherTypeIPv4)
	}
	fromServer := func(seq, acknowledged uint32, flags byte) []byte {
		packet := testkit.IPv4(1, 2, protoTCP, 0, testkit.TCP(443, 40000, seq, acknowledged, flags, nil, 0))
		return testkit.Ethernet(testkit.Reversed(packet), etherTypeVLAN, etherTypeIPv4)
	}
	return [][]byte{
		fromClient(100, 0, syn, 0),
		fromServer(500, 101, syn|ack),
		fromClient(101, 501, ack, 0),
		fromClient(101, 501, ack, 50),
		fromServer(501, 151, ack),
	}
}

// rareCollector reports what a real collector has only with an RDMA device, with SMC or with a failing disk.
type rareCollector struct {
	api.UnimplementedCollectorServiceServer
}

func (rareCollector) GetStatus(context.Context, *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	stream := &api.Stream{
		Source: &api.Source{Switch: "edge1"},
		Target: &api.Target{Epoch: 1},
		State:  api.StreamState_STREAM_STATE_CLOSED,
		Closed: timestamppb.Now(),
		Error:  "the queue pair failed",
		Probe:  "192.0.2.1:7473",
		Ledger: &api.Ledger{Sent: 1, Lost: 1, Missing: []*api.Range{{}}},
	}
	return &api.GetStatusResponse{
		Streams:      []*api.Stream{stream},
		Device:       &api.Device{Reason: "no RDMA NIC"},
		HistoryError: "the disk is full",
		Connections:  []*api.Connection{{Peer: "192.0.2.1:40000", Protocol: "TCP", Fallback: "the peer has no SMC"}},
	}, nil
}

// addRareStatus runs both status commands against rareCollector.
func (o *outputs) addRareStatus() {
	s := newSite(o.T)
	listener, err := net.Listen("tcp", s.ip+collectorPort)
	check(o.T, err)
	server := grpc.NewServer()
	api.RegisterCollectorServiceServer(server, rareCollector{})
	go func() { _ = server.Serve(listener) }() // ends with Stop
	defer server.Stop()

	s.startSoftSwitch(o.build)
	o.json.addJSON(o.T, "collector status --json", output(o.T, s.client(o.build, "status", "--json")))
	withNoProgram, _ := try(s.controller(o.build, "status", "--json")) // the switch is empty, which is an error
	o.json.addJSON(o.T, "controller status --json", withNoProgram)
}
