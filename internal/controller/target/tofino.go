package target

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	p4config "github.com/p4lang/p4runtime/go/p4/config/v1"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringtap/ringtap/p4src"
)

// The P4Runtime servers of a Tofino, which take a program in different wrappings.
const ServerStratum, ServerSwitchd = "stratum", "bf_switchd"

func tofinoTarget(cloneLength int32) Target {
	return Target{Device: 1, Start: "start Stratum or bf_switchd", program: tofinoProgram, CloneLength: cloneLength, Tofino: true}
}

var tofino, tofino2 = tofinoTarget(p4src.TofinoCloneLength), tofinoTarget(p4src.Tofino2CloneLength)

// tofinoProgram packs the compiler's output. None is embedded, because it must suit the switch's own driver.
func tofinoProgram(s Build) (*p4config.P4Info, []byte, error) {
	if s.Dir == "" {
		return nil, nil, errors.New("a Tofino's program is not built in: compile p4src/tna as docs/tofino.md says, and name the output as `pipeline` in the config")
	}
	info, infoErr := readP4Info(s.Dir)
	chip, chipErr := readOutput(s.Dir, s.Target+".bin")
	context, contextErr := readOutput(s.Dir, "context.json")
	if err := errors.Join(infoErr, chipErr, contextErr); err != nil {
		return nil, nil, err
	}
	var program struct {
		Name string `json:"program_name"`
	}
	if err := json.Unmarshal(context, &program); err != nil || program.Name == "" {
		return nil, nil, fmt.Errorf("the context.json in %s is damaged: compile the program again", s.Dir)
	}
	if s.Server == ServerSwitchd {
		return info, switchdConfig([]byte(program.Name), chip, context), nil
	}
	schema, err := readOutput(s.Dir, "bfrt.json", "bf-rt.json")
	return info, stratumConfig(program.Name, schema, context, chip), err
}

// switchdConfig puts each part after its length.
func switchdConfig(parts ...[]byte) (config []byte) {
	for _, part := range parts {
		config = append(binary.LittleEndian.AppendUint32(config, uint32(len(part))), part...)
	}
	return config
}

// stratumConfig encodes a BfPipelineConfig with one profile for all pipes. Both
// messages have their fields numbered from 1, in this order.
func stratumConfig(name string, schema, context, chip []byte) []byte {
	message := func(fields ...[]byte) (b []byte) {
		for i, field := range fields {
			b = protowire.AppendBytes(protowire.AppendTag(b, protowire.Number(i+1), protowire.BytesType), field)
		}
		return b
	}
	packedPipes := []byte{0, 1, 2, 3}
	return message([]byte(name), schema, message([]byte("pipe"), context, chip, packedPipes))
}
