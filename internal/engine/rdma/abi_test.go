package rdma

import (
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestLayoutsAgainstTheRealHeaders(t *testing.T) {
	_, err := os.Stat("/usr/include/rdma/rdma_cma.h")
	testkit.Need(t, err)
	testkit.Need(t, testkit.Program("cc"))
	source := "#include <stddef.h>\n#include <infiniband/verbs.h>\n#include <rdma/rdma_cma.h>\n"
	assert := func(format string, args ...any) {
		source += fmt.Sprintf("_Static_assert(%s, %[1]q);\n", fmt.Sprintf(format, args...))
	}

	// A struct that C allocates may be longer than its mirror. One that Go allocates must hold all of C's.
	for name, s := range map[string]struct {
		value any
		size  string // how C's size compares with Go's
	}{
		"ibv_device":       {value: ibvDevice{}, size: ">="},
		"ibv_context":      {value: ibvContext{}, size: ">="},
		"ibv_mr":           {value: ibvMR{}, size: ">="},
		"ibv_qp":           {value: ibvQP{}, size: ">="},
		"ibv_port_attr":    {value: ibvPortAttr{}, size: "<="},
		"ibv_gid_entry":    {value: ibvGIDEntry{}, size: "=="},
		"ibv_async_event":  {value: ibvAsyncEvent{}, size: "=="},
		"ibv_qp_init_attr": {value: ibvQPInitAttr{}, size: "=="},
		"ibv_qp_attr":      {value: ibvQPAttr{}, size: "=="},
		"ibv_sge":          {value: ibvSGE{}, size: "=="},
		"ibv_send_wr":      {value: ibvSendWR{}, size: "=="},
		"ibv_wc":           {value: ibvWC{}, size: "=="},
		"rdma_cm_id":       {value: rdmaCMID{}, size: ">="},
		"rdma_conn_param":  {value: rdmaConnParam{}, size: "=="},
		"rdma_cm_event":    {value: rdmaCMEvent{}, size: ">="},
	} {
		layout := reflect.TypeOf(s.value)
		assert("sizeof(struct %s) %s %d", name, s.size, layout.Size())
		for field := range layout.Fields() {
			if field.Name == "_" {
				continue
			}
			member := field.Tag.Get("c")
			assert("offsetof(struct %s, %s) == %d", name, member, field.Offset)
			assert("sizeof(((struct %s *)0)->%s) == %d", name, member, field.Type.Size())
		}
	}
	for name, value := range map[string]int{
		"IBV_TRANSPORT_IWARP":           ibvTransportIWARP,
		"IBV_PORT_ACTIVE":               ibvPortActive,
		"IBV_MTU_1024":                  ibvMTU1024,
		"IBV_GID_TYPE_ROCE_V2":          ibvGIDTypeRoCEV2,
		"IBV_QPT_RC":                    ibvQPTRC,
		"IBV_QPT_UC":                    ibvQPTUC,
		"IBV_QPS_INIT":                  ibvQPSInit,
		"IBV_QPS_RTR":                   ibvQPSRTR,
		"IBV_QPS_ERR":                   ibvQPSErr,
		"IBV_ACCESS_LOCAL_WRITE":        ibvAccessLocalWrite,
		"IBV_ACCESS_REMOTE_WRITE":       ibvAccessRemoteWrite,
		"IBV_ACCESS_RELAXED_ORDERING":   ibvAccessRelaxedOrdering,
		"IBV_QP_STATE":                  ibvQPState,
		"IBV_QP_ACCESS_FLAGS":           ibvQPAccessFlags,
		"IBV_QP_PKEY_INDEX":             ibvQPPKeyIndex,
		"IBV_QP_PORT":                   ibvQPPort,
		"IBV_QP_AV":                     ibvQPAV,
		"IBV_QP_PATH_MTU":               ibvQPPathMTU,
		"IBV_QP_RQ_PSN":                 ibvQPRQPSN,
		"IBV_QP_MIN_RNR_TIMER":          ibvQPMinRNRTimer,
		"IBV_QP_MAX_DEST_RD_ATOMIC":     ibvQPMaxDestRdAtomic,
		"IBV_QP_DEST_QPN":               ibvQPDestQPN,
		"IBV_EVENT_DEVICE_FATAL":        int(DeviceFatal),
		"IBV_EVENT_PORT_ACTIVE":         int(PortUp),
		"IBV_EVENT_PORT_ERR":            int(PortDown),
		"IBV_WR_RDMA_WRITE":             ibvWRRDMAWrite,
		"IBV_SEND_SIGNALED":             ibvSendSignaled,
		"RDMA_PS_TCP":                   rdmaPSTCP,
		"RDMA_CM_EVENT_ADDR_RESOLVED":   rdmaEventAddrResolved,
		"RDMA_CM_EVENT_ROUTE_RESOLVED":  rdmaEventRouteResolved,
		"RDMA_CM_EVENT_CONNECT_REQUEST": rdmaEventConnectRequest,
		"RDMA_CM_EVENT_ESTABLISHED":     rdmaEventEstablished,
	} {
		assert("%s == %d", name, value)
	}
	cmd := exec.Command("cc", "-fsyntax-only", "-fno-diagnostics-show-caret", "-x", "c", "-")
	cmd.Stdin = strings.NewReader(source)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestEachDriversRefusalOfUCHasTheRemedy(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EOPNOTSUPP, syscall.EINVAL} {
		testkit.Says(t, explainCreate(errno, "irdma0", false), "irdma0 has no UC", "transport: rc")
	}
	testkit.Says(t, explainCreate(syscall.ENOMEM, "irdma0", false), "ulimit -l")
}
