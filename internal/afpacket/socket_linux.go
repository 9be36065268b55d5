package afpacket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	blockSize = 128 << 10 // holds the largest frame that segmentation offload makes

	// blockTimeout is how long the kernel keeps a block that is not full.
	blockTimeout = 2 * time.Millisecond

	vlanSize = 4
)

// Socket is a packet socket on one interface.
type Socket struct {
	fd, wake int
	ring     []byte

	closed  atomic.Bool
	inUse   sync.RWMutex // read-locked while the descriptor and ring are used
	dropped atomic.Uint64
	taken   atomic.Uint64 // blocks that Receive is done with

	sendMu   sync.Mutex
	messages []mmsghdr
	vectors  []unix.Iovec
}

type mmsghdr struct {
	unix.Msghdr
	sent uint32
}

// Open opens a socket on ifc.
func Open(ifc *net.Interface, opts Options) (*Socket, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("no permission for a packet socket on %s: run as root, or grant CAP_NET_RAW (setcap cap_net_raw+ep PROGRAM)", ifc.Name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open a packet socket on %s: %w", ifc.Name, err)
	}
	s := &Socket{fd: fd, wake: -1}
	if err := s.setUp(ifc, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot set up a packet socket on %s: %w", ifc.Name, err), s.Close())
	}
	return s, nil
}

func (s *Socket) setUp(ifc *net.Interface, opts Options) (err error) {
	if s.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return err
	}
	if opts.RingSize == 0 {
		return unix.Bind(s.fd, &unix.SockaddrLinklayer{Ifindex: ifc.Index})
	}
	set := func(option, value int) {
		if err == nil {
			err = unix.SetsockoptInt(s.fd, unix.SOL_PACKET, option, value)
		}
	}
	set(unix.PACKET_VERSION, unix.TPACKET_V3)
	set(unix.PACKET_RESERVE, vlanSize) // room to put a tag back
	if !opts.Outgoing {
		set(unix.PACKET_IGNORE_OUTGOING, 1)
	}
	if err == nil && opts.Filter != nil {
		err = AttachFilter(s.fd, opts.Filter)
	}
	if err == nil && opts.Promiscuous {
		err = unix.SetsockoptPacketMreq(s.fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP,
			&unix.PacketMreq{Ifindex: int32(ifc.Index), Type: unix.PACKET_MR_PROMISC})
	}
	if err != nil {
		return err
	}
	blocks := uint32(max(opts.RingSize/blockSize, 2))
	if err := unix.SetsockoptTpacketReq3(s.fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &unix.TpacketReq3{
		Block_size: blockSize, Block_nr: blocks, Frame_size: blockSize, Frame_nr: blocks,
		Retire_blk_tov: uint32(blockTimeout.Milliseconds()),
	}); err != nil {
		return err
	}
	if s.ring, err = unix.Mmap(s.fd, 0, int(blocks)*blockSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE); err != nil {
		return err
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return unix.Bind(s.fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: ifc.Index})
}

// AttachFilter puts a classic BPF filter on any socket.
func AttachFilter(fd int, filter []bpf.Instruction) error {
	raw, err := bpf.Assemble(filter)
	if err != nil {
		return err
	}
	program := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		program[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}

// block returns the n-th block that the kernel fills, and its header.
func (s *Socket) block(n uint64) ([]byte, *unix.TpacketHdrV1) {
	b := s.ring[n%uint64(len(s.ring)/blockSize)*blockSize:][:blockSize]
	return b, (*unix.TpacketHdrV1)(unsafe.Pointer(&(*unix.TpacketBlockDesc)(unsafe.Pointer(&b[0])).Hdr))
}

func ready(h *unix.TpacketHdrV1) bool {
	return atomic.LoadUint32(&h.Block_status)&unix.TP_STATUS_USER != 0
}

// Receive calls handle with each batch of frames until the socket is closed.
// It outlasts the interface going down and up. One goroutine may call it.
func (s *Socket) Receive(handle func(*Batch)) {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	var batch Batch
	waitFor := []unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}, {Fd: int32(s.wake), Events: unix.POLLIN}}
	for !s.closed.Load() {
		block, header := s.block(s.taken.Load())
		if !ready(header) {
			if _, err := unix.Poll(waitFor, -1); err == nil && waitFor[0].Revents&unix.POLLERR != 0 {
				_, _ = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR) // reading clears it
			}
			continue
		}
		batch.fill(block, header)
		handle(&batch)
		atomic.StoreUint32(&header.Block_status, unix.TP_STATUS_KERNEL)
		s.taken.Add(1)
	}
}

func (b *Batch) fill(block []byte, header *unix.TpacketHdrV1) {
	b.Frames, b.Lengths, b.Times = b.Frames[:0], b.Lengths[:0], b.Times[:0]
	at := header.Offset_to_first_pkt
	for range header.Num_pkts {
		h := (*unix.Tpacket3Hdr)(unsafe.Pointer(&block[at]))
		start, length := at+uint32(h.Mac), int(h.Len)
		end := start + h.Snaplen
		if h.Status&unix.TP_STATUS_VLAN_VALID != 0 {
			start, length = start-vlanSize, length+vlanSize
			copy(block[start:], block[start+vlanSize:][:12])
			binary.BigEndian.PutUint32(block[start+12:], uint32(h.Hv1.Vlan_tpid)<<16|h.Hv1.Vlan_tci&0xffff)
		}
		b.Frames = append(b.Frames, block[start:end])
		b.Lengths = append(b.Lengths, length)
		b.Times = append(b.Times, int64(h.Sec)*1e9+int64(h.Nsec))
		at += h.Next_offset
	}
}

// Flush waits until Receive has handled the frames that arrived before the call.
func (s *Socket) Flush() {
	time.Sleep(5 * blockTimeout) // a timer tick can be longer than the timeout
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed.Load() {
		return
	}
	for lap := s.taken.Load() + uint64(len(s.ring)/blockSize); !s.closed.Load() && s.taken.Load() < lap; time.Sleep(time.Millisecond) {
		if _, header := s.block(s.taken.Load()); !ready(header) {
			return
		}
	}
}

// Send sends frames, and returns how many the kernel took. It passes over those
// that it will not take, as a port drops what it cannot send.
func (s *Socket) Send(frames [][]byte) (sent int) {
	// Close may be waiting for a Receive whose handler is the caller.
	if !s.inUse.TryRLock() {
		return 0
	}
	defer s.inUse.RUnlock()
	if s.closed.Load() {
		return 0
	}
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if len(s.messages) < len(frames) {
		s.messages, s.vectors = make([]mmsghdr, len(frames)), make([]unix.Iovec, len(frames))
	}
	for i, frame := range frames {
		s.vectors[i].Base = unsafe.SliceData(frame)
		s.vectors[i].SetLen(len(frame))
		s.messages[i].Iov, s.messages[i].Iovlen = &s.vectors[i], 1
	}
	for at := 0; at < len(frames); {
		n, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&s.messages[at])), uintptr(len(frames)-at), 0, 0, 0)
		switch errno {
		case 0:
			at, sent = at+int(n), sent+int(n)
		case unix.EINTR:
		default:
			at++
		}
	}
	return sent
}

// Dropped returns how many frames found the ring full.
func (s *Socket) Dropped() uint64 {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if !s.closed.Load() {
		if stats, err := unix.GetsockoptTpacketStatsV3(s.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS); err == nil {
			s.dropped.Add(uint64(stats.Drops)) // the kernel counts from 0 again
		}
	}
	return s.dropped.Load()
}

// Close ends Receive, waits for it, and releases the socket. A second Close does nothing.
func (s *Socket) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	if s.wake >= 0 {
		_, _ = unix.Write(s.wake, binary.NativeEndian.AppendUint64(nil, 1))
		defer unix.Close(s.wake) //nolint:errcheck // an eventfd holds nothing to lose
	}
	s.inUse.Lock()
	defer s.inUse.Unlock()
	var err error
	if s.ring != nil {
		err = unix.Munmap(s.ring)
	}
	return errors.Join(err, unix.Close(s.fd))
}
