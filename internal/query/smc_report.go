package query

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/units"
)

// SMCReport is the totals, and the servers with most bytes.
type SMCReport struct {
	SMCCounts
	Servers []SMCServer `json:"servers"`
	// Unlisted counts the connections to other servers.
	Unlisted     uint64         `json:"unlisted_connections"`
	Subnets      []netip.Prefix `json:"subnets"`
	SegmentSizes []int          `json:"segment_sizes"`
	Coverage     *Coverage      `json:"coverage"`
}

func (r *SMCReport) String() string {
	n := units.Count
	seconds := func(s float64) string { return time.Duration(s * 1e9).Round(100 * time.Microsecond).String() }
	rows := [][]string{{"SERVER", "CONNECTIONS", "BYTES", "MEAN LIFE", "LONGEST", "SAME SUBNET", "SAME VLAN", "OFFERED", "AGREED", "SEGMENTS"}}
	for _, s := range r.Servers {
		var bins []string
		for i, count := range s.Segments {
			if count > 0 {
				bins = append(bins, fmt.Sprintf("%s%d: %s", map[bool]string{true: "<=", false: ">"}[i < len(SegmentSizes)], SegmentSizes[min(i, len(SegmentSizes)-1)], n(count)))
			}
		}
		rows = append(rows, []string{
			netip.AddrPortFrom(s.Addr, s.Port).String(), n(s.Connections), units.Size(int64(s.Bytes)), seconds(s.TotalLifetime / float64(s.Connections)), seconds(s.LongestLifetime),
			n(s.SameSubnet), n(s.SameVLAN), n(s.Offered), n(s.Agreed), strings.Join(bins, "  "),
		})
	}
	text := report.Table(rows)
	if r.Unlisted > 0 {
		text += fmt.Sprintf("and %s connections to other servers\n", n(r.Unlisted))
	}
	text += fmt.Sprintf("\nOf %s TCP connections, %s offered SMC and %s agreed to it. Headers cannot show a decline after that.\n", n(r.Connections), n(r.Offered), n(r.Agreed))
	if len(r.Subnets) == 0 {
		text += "With no --subnet, each /24 and each IPv6 /64 is taken for a subnet.\n"
	}
	return text + fmt.Sprintf("Eligible (one subnet, one VLAN): %s of %s.\nWell suited (eligible, at least %v and %s): %s.\n",
		report.Share(r.EligibleBytes, r.Bytes), units.Size(int64(r.Bytes)), SuitedLifetime, units.Size(SuitedBytes), report.Share(r.SuitedBytes, r.Bytes))
}
