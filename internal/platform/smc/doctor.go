package smc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/doctor"
)

var namePattern = regexp.MustCompile(`^[A-Z0-9][A-Z0-9.-]{0,31}$`)

// ParseName reads an EID, in any case.
func ParseName(s string) (string, error) {
	name := strings.ToUpper(strings.TrimSpace(s))
	if !namePattern.MatchString(name) {
		return "", fmt.Errorf("%q is not an EID: use up to 32 letters, digits, dots and dashes", s)
	}
	return name, nil
}

// Examine checks what this host needs for SMC-R.
func Examine(r *doctor.Report) {
	if !r.Judge("SMC module", Available(), "loaded") {
		r.Skip("needs the module", "SMC device", "SMC EID")
		return
	}
	var devices []string
	var err error
	ports, _ := filepath.Glob("/sys/class/infiniband/*/ports/*/gid_attrs/types/0")
	for _, port := range ports {
		kind, _ := os.ReadFile(port)
		state, _ := os.ReadFile(filepath.Join(port, "../../../state"))
		if strings.Contains(string(kind), "RoCE") && strings.Contains(string(state), "ACTIVE") {
			devices = append(devices, strings.Split(port, "/")[4])
		}
	}
	if len(devices) == 0 {
		err = errors.New("no RoCE port is active: see `rdma link`, or run `rdma link add rxe0 type rxe netdev INTERFACE`")
	}
	r.Judge("SMC device", err, "%s", strings.Join(devices, ", "))
	eids, err := EIDs()
	if err == nil && len(eids) == 0 {
		err = errors.New("there is none: run `collector doctor --set-eid NAME`, with one name on both hosts")
	}
	r.Judge("SMC EID", err, "%s, which the peer must share", strings.Join(eids, ", "))
}
