package anonymize

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
)

const keySize = 32

// Key is the secret from which the stand-ins follow: an AES key, and then what the pad is made of.
type Key [keySize]byte

// RandomKey returns a new key.
func RandomKey() (key Key) {
	_, _ = rand.Read(key[:]) // it never fails
	return key
}

const keyRemedy = "make one with `head -c 32 /dev/urandom > FILE`"

var errNoKey = errors.New("it holds neither 32 bytes nor 64 hex digits")

// ParseKey reads 32 bytes, or 64 hex digits that may have 0x before them. Either may end in a line break.
func ParseKey(content []byte) (Key, error) {
	digits := bytes.TrimPrefix(bytes.TrimSpace(content), []byte("0x"))
	decoded, err := hex.DecodeString(string(digits))
	if err == nil && len(decoded) == keySize {
		return Key(decoded), nil
	}
	if len(content) < keySize {
		return Key{}, errNoKey
	}
	switch string(content[keySize:]) {
	case "", "\n", "\r\n":
		return Key(content), nil
	}
	return Key{}, errNoKey
}

// Open returns the anonymizer of the key in a file.
func Open(path string) (*Anonymizer, error) {
	key, err := ReadKey(path)
	if err != nil {
		return nil, err
	}
	return New(key), nil
}

// ReadKey returns the key in a file. An error shows nothing of what the file holds.
func ReadKey(path string) (Key, error) {
	key, err := readKey(path)
	if err != nil {
		return Key{}, fmt.Errorf("cannot take a key from %q: %w; %s", path, err, keyRemedy)
	}
	return key, nil
}

func readKey(path string) (Key, error) {
	const longerThanAnyKey = 256
	file, err := os.Open(path)
	if err != nil {
		return Key{}, errors.Unwrap(err)
	}
	defer file.Close() //nolint:errcheck // only read
	content, err := io.ReadAll(io.LimitReader(file, longerThanAnyKey))
	if err != nil {
		return Key{}, errors.Unwrap(err)
	}
	return ParseKey(content)
}
