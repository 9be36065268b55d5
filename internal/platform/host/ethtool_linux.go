package host

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// ethtool makes a request whose struct is all 32-bit words, the first of them the command.
func ethtool(name string, words []uint32) bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd) //nolint:errcheck // it carried nothing
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *uint32
		_    [16]byte
	}{data: &words[0]}
	copy(request.name[:unix.IFNAMSIZ-1], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno == 0
}

// SendsPause reports whether an interface may send Ethernet pause frames. One that has no such setting never does.
func SendsPause(name string) bool {
	const tx = 3
	pause := []uint32{unix.ETHTOOL_GPAUSEPARAM, tx: 0}
	return ethtool(name, pause) && pause[tx] != 0
}

// ReceiveQueues returns how many receive queues an interface has.
func ReceiveQueues(name string) int {
	const rx, combined = 5, 8
	channels := []uint32{unix.ETHTOOL_GCHANNELS, combined: 0}
	ethtool(name, channels) // a driver that cannot tell has one
	return max(int(channels[rx]+channels[combined]), 1)
}
