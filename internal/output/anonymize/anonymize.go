// Package anonymize replaces the addresses in records by Crypto-PAn, which keeps their common prefixes.
// docs/queries.md says what else it takes out.
package anonymize

import (
	"crypto/aes"
	"crypto/cipher"
	"net/netip"
	"regexp"
	"strings"

	"github.com/ringtap/ringtap/internal/query"
)

// cachedAddresses bounds the addresses whose stand-ins are kept. Each bit of a new one takes a block of AES.
const cachedAddresses = 1 << 17

// Anonymizer gives each address the same stand-in as any other with its key. It is for one goroutine.
type Anonymizer struct {
	cipher cipher.Block
	pad    [aes.BlockSize]byte
	cache  map[netip.Addr]netip.Addr

	lastName, lastStandIn string
}

// New returns the anonymizer of a key.
func New(key Key) *Anonymizer {
	block, _ := aes.NewCipher(key[:aes.BlockSize]) // it fails only for a wrong size
	a := &Anonymizer{cipher: block, cache: map[netip.Addr]netip.Addr{}}
	block.Encrypt(a.pad[:], key[aes.BlockSize:])
	return a
}

// Address returns the stand-in of an address. Two stand-ins share as long a prefix as their addresses do.
func (a *Anonymizer) Address(address netip.Addr) netip.Addr {
	if standIn, cached := a.cache[address]; cached {
		return standIn
	}
	if len(a.cache) == cachedAddresses {
		clear(a.cache)
	}
	standIn, _ := netip.AddrFromSlice(a.flipBits(address.AsSlice()))
	a.cache[address] = standIn
	return standIn
}

// flipBits flips each bit or not, by the first bit of the encrypted block that has the bits before it and then the pad.
func (a *Anonymizer) flipBits(address []byte) []byte {
	flipped := make([]byte, len(address))
	block := a.pad
	var encrypted [aes.BlockSize]byte
	for i := range 8 * len(address) {
		at, bit := i/8, byte(0x80)>>(i%8)
		a.cipher.Encrypt(encrypted[:], block[:])
		flip := encrypted[0] & 0x80 >> (i % 8)
		flipped[at] |= address[at]&bit ^ flip
		block[at] = block[at]&^bit | address[at]&bit
	}
	return flipped
}

// Flow returns a flow's anonymous twin.
func (a *Anonymizer) Flow(f *query.Flow) *query.Flow {
	twin := *f
	twin.Switch = a.Name(f.Switch)
	twin.SetAddresses(a.Address(f.Src()), a.Address(f.Dst()))
	return &twin
}

var addressLike = regexp.MustCompile(`[0-9]{1,3}(\.[0-9]{1,3}){3}|\b[0-9A-Fa-f]{1,4}(:[0-9A-Fa-f]{0,4}){2,7}`)

// Name returns a switch's name, with a stand-in for each address that is written in it.
func (a *Anonymizer) Name(name string) string {
	if !strings.ContainsAny(name, ".:") {
		return name
	}
	if name != a.lastName {
		a.lastName = name
		a.lastStandIn = addressLike.ReplaceAllStringFunc(name, a.addressText)
	}
	return a.lastStandIn
}

func (a *Anonymizer) addressText(text string) string {
	address, err := netip.ParseAddr(text)
	if err != nil {
		return text
	}
	return a.Address(address).String()
}
