// Package p4src holds the switch program, and what p4c made of it.
//
// After a change to the P4, run `go generate ./p4src` with p4c on PATH.
package p4src

import (
	_ "embed"

	p4config "github.com/p4lang/p4runtime/go/p4/config/v1"
	"google.golang.org/protobuf/encoding/prototext"
)

//go:generate go run ./internal/compile/cmd

var (
	//go:embed build/v1model.json
	v1modelJSON []byte
	//go:embed build/v1model.p4info.txtpb
	v1modelInfo []byte
)

// V1Model returns the P4Info and the BMv2 JSON of the v1model program.
func V1Model() (*p4config.P4Info, []byte) { return parseInfo(v1modelInfo), v1modelJSON }

func parseInfo(text []byte) *p4config.P4Info {
	info := new(p4config.P4Info)
	if err := (prototext.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, info); err != nil {
		panic("p4src: the embedded P4Info is damaged: " + err.Error())
	}
	return info
}
