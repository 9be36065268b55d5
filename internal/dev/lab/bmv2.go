package lab

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"time"
)

// BMv2 is the program that StartBMv2 runs.
const BMv2 = "simple_switch_grpc"

// CheckBMv2 says why BMv2 cannot be run here, or is nil.
func CheckBMv2() error {
	if _, err := exec.LookPath(BMv2); err != nil {
		return errors.New(BMv2 + " is not on PATH: install BMv2 with its P4Runtime server")
	}
	return CheckNamespaces()
}

// StartBMv2 starts BMv2 with no program. It listens at address, which should be on
// loopback, and its ports are the interfaces given, counted from 1.
func StartBMv2(n *Namespace, address string, interfaces ...string) (*Process, error) {
	args := []string{"--no-p4"}
	for i, name := range interfaces {
		args = append(args, "-i", fmt.Sprintf("%d@%s", i+1, name))
	}
	p, err := Start(n.Command(BMv2, append(args, "--", "--grpc-server-addr", address)...))
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(30 * time.Second)
	for time.Now().Before(deadline) {
		err = n.Do(func() error { return checkListening(address) })
		if err == nil {
			return p, nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	p.Kill()
	return nil, fmt.Errorf("BMv2 does not listen: %w; it printed:\n%s", err, p.Output())
}

func checkListening(address string) error {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}
