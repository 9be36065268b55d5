package afpacket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/internal/platform/host"
)

const vlanSize = 4

// pace is the size of the ring's blocks, and how long the kernel keeps one that is not full.
type pace struct {
	blockSize    int
	blockTimeout time.Duration
}

var (
	prompt  = pace{128 << 10, 2 * time.Millisecond} // holds the largest frame that segmentation offload makes
	thrifty = pace{1 << 20, 10 * time.Millisecond}
)

// Socket is a packet socket on one interface.
type Socket struct {
	pace
	fd   int
	file *os.File // a copy of fd, in Go's poller
	ring []byte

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
	s := &Socket{pace: prompt, fd: fd}
	if opts.Thrifty {
		s.pace = thrifty
	}
	if err := s.setUp(ifc, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot set up a packet socket on %s: %w", ifc.Name, err), s.Close())
	}
	return s, nil
}

func (s *Socket) setUp(ifc *net.Interface, opts Options) (err error) {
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
	blocks := uint32(max(opts.RingSize/s.blockSize, 2))
	if err := unix.SetsockoptTpacketReq3(s.fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &unix.TpacketReq3{
		Block_size: uint32(s.blockSize), Block_nr: blocks, Frame_size: uint32(s.blockSize), Frame_nr: blocks,
		Retire_blk_tov: uint32(s.blockTimeout.Milliseconds()),
	}); err != nil {
		return err
	}
	if s.ring, err = unix.Mmap(s.fd, 0, int(blocks)*s.blockSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE); err != nil {
		return err
	}
	if err := s.joinPoller(); err != nil {
		return err
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return unix.Bind(s.fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: ifc.Index})
}

// joinPoller lets Receive wait with no system call, which would wake the runtime's monitor thread each time.
func (s *Socket) joinPoller() error {
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true) // only while NewFile looks: Send must wait for room
	s.file = os.NewFile(uintptr(fd), "packet socket")
	return errors.Join(err, unix.SetNonblock(fd, false))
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
	b := s.ring[n%uint64(len(s.ring)/s.blockSize)*uint64(s.blockSize):][:s.blockSize]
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
	raw, err := s.file.SyscallConn()
	for err == nil && !s.closed.Load() {
		err = raw.Read(func(uintptr) (done bool) {
			for block, header := s.block(s.taken.Load()); ready(header) && !s.closed.Load(); block, header = s.block(s.taken.Add(1)) {
				for at, left := header.Offset_to_first_pkt, int(header.Num_pkts); left > 0; left -= len(batch.Frames) {
					at = batch.fill(block[:min(int(header.Blk_len), len(block))], at, left)
					handle(&batch)
				}
				atomic.StoreUint32(&header.Block_status, unix.TP_STATUS_KERNEL)
			}
			return s.closed.Load()
		})
		if err != nil && !s.closed.Load() { // the interface has gone down
			_, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR) // reading clears it
			time.Sleep(s.blockTimeout)
		}
	}
}

// fill takes up to count frames from offset at, as many as suit the cache, and returns the offset of the next.
func (b *Batch) fill(block []byte, at uint32, count int) uint32 {
	const reach = 64 << 10
	fetched := min(at+reach, uint32(len(block)))
	host.PrefetchRange(block[at:fetched]) // each header leads to the next, so their misses would not overlap
	b.Frames, b.Lengths, b.Times = b.Frames[:0], b.Lengths[:0], b.Times[:0]
	for ; count > 0 && at < fetched; count-- {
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
	return at
}

// Flush waits until Receive has handled the frames that arrived before the call.
func (s *Socket) Flush() {
	time.Sleep(2*s.blockTimeout + 6*time.Millisecond) // a timer tick can be longer than the timeout
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed.Load() {
		return
	}
	for lap := s.taken.Load() + uint64(len(s.ring)/s.blockSize); !s.closed.Load() && s.taken.Load() < lap; time.Sleep(time.Millisecond) {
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
	if s.file != nil {
		_ = s.file.Close() // ends Receive; fd keeps the socket
	}
	s.inUse.Lock()
	defer s.inUse.Unlock()
	var err error
	if s.ring != nil {
		err = unix.Munmap(s.ring)
	}
	return errors.Join(err, unix.Close(s.fd))
}
