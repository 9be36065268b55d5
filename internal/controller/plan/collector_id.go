package plan

import (
	"bytes"
	"crypto/sha256"
	"net"
	"net/netip"
	"strconv"
)

// CollectorID is a collector's address, in the few bytes that a note has for it. The zero value is no collector.
type CollectorID struct {
	kind hostKind
	host [16]byte
	port uint16
}

// hostKind says what a CollectorID holds of its host.
type hostKind uint8

const (
	noHost hostKind = iota
	hostIP
	// hostName is a name that fits, with zeros after it.
	hostName
	// hostHash is the start of a hash of a longer name.
	hostHash
)

// IDOf returns the ID of an address of the form host:port.
func IDOf(address string) CollectorID {
	host, portText, _ := net.SplitHostPort(address) // the config has checked it
	port, _ := strconv.ParseUint(portText, 10, 16)
	id := CollectorID{port: uint16(port)}
	ip, err := netip.ParseAddr(host)
	switch {
	case err == nil && ip.Zone() == "":
		id.kind = hostIP
		id.host = ip.As16()
	case len(host) <= len(id.host):
		id.kind = hostName
		copy(id.host[:], host)
	default:
		id.kind = hostHash
		hash := sha256.Sum256([]byte(host))
		copy(id.host[:], hash[:])
	}
	return id
}

// Address returns the collector's address. It reports false if the ID does not hold all of it.
func (id CollectorID) Address() (string, bool) {
	port := strconv.Itoa(int(id.port))
	switch id.kind {
	case hostIP:
		return net.JoinHostPort(netip.AddrFrom16(id.host).Unmap().String(), port), true
	case hostName:
		return net.JoinHostPort(string(bytes.TrimRight(id.host[:], "\x00")), port), true
	}
	return "", false
}
