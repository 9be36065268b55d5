package capture

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// Writer writes Ethernet frames to a pcap file with nanosecond times.
type Writer struct {
	file   *os.File
	buffer *bufio.Writer
	pcap   *pcapgo.Writer
}

// Create makes or replaces a pcap file, readable by its owner alone.
func Create(path string) (*Writer, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot write capture %s: %w; name a file in a directory that you can write to", path, withoutPath(err))
	}
	w := &Writer{file: f, buffer: bufio.NewWriterSize(f, 1<<20)}
	w.pcap = pcapgo.NewWriterNanos(w.buffer)
	_ = w.pcap.WriteFileHeader(MaxPacket, layers.LinkTypeEthernet) // the buffer keeps an error for Close
	return w, nil
}

// Write appends a frame. Close reports any failure.
func (w *Writer) Write(at time.Time, frame []byte) {
	_ = w.pcap.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: len(frame), Length: len(frame)}, frame)
}

// Close finishes the file.
func (w *Writer) Close() error {
	if err := errors.Join(w.buffer.Flush(), w.file.Close()); err != nil {
		return fmt.Errorf("cannot write capture %s: %w", w.file.Name(), withoutPath(err))
	}
	return nil
}
