package target

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	p4config "github.com/p4lang/p4runtime/go/p4/config/v1"
	"google.golang.org/protobuf/encoding/protowire"
)

// The P4Runtime servers of a Tofino. Each has its own format for the device config.
const (
	ServerStratum = "stratum"
	ServerSwitchd = "bf_switchd"
)

func tofinoTarget(cloneLength int32) Target {
	return Target{Device: 1, Start: "start Stratum or bf_switchd", program: tofinoProgram, CloneLength: cloneLength, Tofino: true}
}

// tofinoProgram packs the compiler's output. No program is embedded, because it must be compiled for the switch's own driver.
func tofinoProgram(b Build) (*p4config.P4Info, []byte, error) {
	if b.Dir == "" {
		return nil, nil, errors.New("a Tofino's program is not built in: compile p4src/tna as docs/tofino.md says, " +
			"and name the output as `pipeline` in the config")
	}
	info, infoErr := readP4Info(b.Dir)
	chipBinary, binaryErr := readOutput(b.Dir, b.Target+".bin")
	context, contextErr := readOutput(b.Dir, "context.json")
	if err := errors.Join(infoErr, binaryErr, contextErr); err != nil {
		return nil, nil, err
	}
	var program struct {
		Name string `json:"program_name"`
	}
	err := json.Unmarshal(context, &program)
	if err != nil || program.Name == "" {
		return nil, nil, fmt.Errorf("the context.json in %s is damaged: compile the program again", b.Dir)
	}
	if b.Server == ServerSwitchd {
		return info, switchdConfig([]byte(program.Name), chipBinary, context), nil
	}
	schema, err := readOutput(b.Dir, "bfrt.json", "bf-rt.json")
	return info, stratumConfig(program.Name, schema, context, chipBinary), err
}

// switchdConfig puts each part after its length.
func switchdConfig(parts ...[]byte) (config []byte) {
	for _, part := range parts {
		config = binary.LittleEndian.AppendUint32(config, uint32(len(part)))
		config = append(config, part...)
	}
	return config
}

// stratumConfig encodes Stratum's BfPipelineConfig message, with one profile for all four pipes.
func stratumConfig(name string, schema, context, chipBinary []byte) []byte {
	pipes := []byte{0, 1, 2, 3} // a packed list of varints
	profile := protoMessage([]byte("pipe"), context, chipBinary, pipes)
	return protoMessage([]byte(name), schema, profile)
}

// protoMessage encodes length-delimited fields, and numbers them from 1.
func protoMessage(fields ...[]byte) (message []byte) {
	for i, field := range fields {
		message = protowire.AppendTag(message, protowire.Number(i+1), protowire.BytesType)
		message = protowire.AppendBytes(message, field)
	}
	return message
}
