package rdma

import "github.com/ringtap/ringtap/internal/engine/clib"

// These mirror the structs of <infiniband/verbs.h> on 64-bit Linux. Each c tag
// names the member, and a test holds its offset and size to the real header.
// The structs that the library allocates end after the last member used here.

type ibvDevice struct {
	_         [2]uintptr
	_         int32
	transport int32    `c:"transport_type"`
	name      [64]byte `c:"name"`
}

type ibvContext struct {
	device   *ibvDevice `c:"device"`
	_        [11]uintptr
	pollCQ   clib.Func `c:"ops.poll_cq"`
	_        [13]uintptr
	postSend clib.Func `c:"ops.post_send"`
	_        [6]uintptr
	_        int32
	asyncFD  int32 `c:"async_fd"`
}

type ibvPortAttr struct {
	state     int32 `c:"state"`
	_         int32
	activeMTU int32 `c:"active_mtu"`
	_         [10]uint32
	_         [2]uint32 // room for what later versions add
}

type ibvGIDEntry struct {
	gid     [16]byte `c:"gid"`
	index   uint32   `c:"gid_index"`
	port    uint32   `c:"port_num"`
	kind    uint32   `c:"gid_type"`
	ifindex uint32   `c:"ndev_ifindex"`
}

type ibvAsyncEvent struct {
	_    uintptr
	kind int32 `c:"event_type"`
}

type ibvMR struct {
	_    [4]uintptr
	_    uint32
	lkey uint32 `c:"lkey"`
	rkey uint32 `c:"rkey"`
}

type ibvQP struct {
	_      [6]uintptr
	_      uint32
	number uint32 `c:"qp_num"`
}

type ibvQPInitAttr struct {
	_         uintptr
	sendCQ    uintptr `c:"send_cq"`
	recvCQ    uintptr `c:"recv_cq"`
	_         uintptr
	maxSendWR uint32 `c:"cap.max_send_wr"`
	maxRecvWR uint32 `c:"cap.max_recv_wr"`
	maxSendSG uint32 `c:"cap.max_send_sge"`
	maxRecvSG uint32 `c:"cap.max_recv_sge"`
	_         uint32
	kind      int32 `c:"qp_type"`
	_         int32
}

type ibvQPAttr struct {
	state       int32 `c:"qp_state"`
	_           int32
	pathMTU     int32 `c:"path_mtu"`
	_           [2]uint32
	receivePSN  uint32 `c:"rq_psn"`
	_           uint32
	destQP      uint32 `c:"dest_qp_num"`
	access      uint32 `c:"qp_access_flags"`
	_           [5]uint32
	destGID     [16]byte `c:"ah_attr.grh.dgid"`
	_           uint32
	gidIndex    uint8 `c:"ah_attr.grh.sgid_index"`
	hopLimit    uint8 `c:"ah_attr.grh.hop_limit"`
	_           [7]uint8
	isGlobal    uint8 `c:"ah_attr.is_global"`
	addressPort uint8 `c:"ah_attr.port_num"`
	_           [41]uint8
	minRNRTimer uint8 `c:"min_rnr_timer"`
	port        uint8 `c:"port_num"`
	_           [14]uint8
}

type ibvSGE struct {
	addr   uint64 `c:"addr"`
	length uint32 `c:"length"`
	lkey   uint32 `c:"lkey"`
}

type ibvSendWR struct {
	_      [2]uint64
	pieces *ibvSGE `c:"sg_list"`
	count  int32   `c:"num_sge"`
	opcode int32   `c:"opcode"`
	flags  uint32  `c:"send_flags"`
	_      uint32
	va     uint64 `c:"wr.rdma.remote_addr"`
	rkey   uint32 `c:"wr.rdma.rkey"`
	_      [19]uint32
}

type ibvWC struct {
	_      uint64
	status int32 `c:"status"`
	_      [9]uint32
}

// These are from <rdma/rdma_cma.h>.

type rdmaCMID struct {
	context uintptr `c:"verbs"`
	_       [2]uintptr
	qp      uintptr `c:"qp"`
	_       [128]byte
	peer    [128]byte `c:"route.addr.dst_storage"`
}

type rdmaConnParam struct {
	private    *byte `c:"private_data"`
	privateLen uint8 `c:"private_data_len"`
	ird        uint8 `c:"responder_resources"`
	ord        uint8 `c:"initiator_depth"`
	_          uint8
	retries    uint8 `c:"retry_count"`
	_          [11]uint8
}

type rdmaCMEvent struct {
	id     uintptr `c:"id"`
	_      uintptr
	kind   int32         `c:"event"`
	status int32         `c:"status"`
	param  rdmaConnParam `c:"param.conn"`
}

const (
	rdmaPSTCP = 0x106

	rdmaEventAddrResolved   = 0
	rdmaEventRouteResolved  = 2
	rdmaEventConnectRequest = 4
	rdmaEventEstablished    = 9
)

const (
	ibvWRRDMAWrite  = 0
	ibvSendSignaled = 2

	ibvTransportIWARP = 1
	ibvPortActive     = 4
	ibvMTU1024        = 3

	ibvGIDTypeRoCEV2 = 2

	ibvQPTRC = 2
	ibvQPTUC = 3

	ibvQPSInit = 1
	ibvQPSRTR  = 2
	ibvQPSErr  = 6

	ibvAccessLocalWrite      = 1 << 0
	ibvAccessRemoteWrite     = 1 << 1
	ibvAccessRelaxedOrdering = 1 << 20

	ibvQPState           = 1 << 0
	ibvQPAccessFlags     = 1 << 3
	ibvQPPKeyIndex       = 1 << 4
	ibvQPPort            = 1 << 5
	ibvQPAV              = 1 << 7
	ibvQPPathMTU         = 1 << 8
	ibvQPRQPSN           = 1 << 12
	ibvQPMinRNRTimer     = 1 << 15
	ibvQPMaxDestRdAtomic = 1 << 17
	ibvQPDestQPN         = 1 << 20
)

// Event is something that happened to a device.
type Event int32

// The events that an engine acts on. Those of a queue pair show in its state.
const (
	DeviceFatal Event = 8
	PortUp      Event = 9
	PortDown    Event = 10
)
