package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/collector/diagnosis"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/doctor"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/platform/smc"
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func doctorCommand() *cobra.Command {
	var (
		s       daemon
		peer    engine.Peer
		marks   diagnosis.Marks
		target  remotes
		path    string
		eid     string
		pnetIDs []string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what stands between this host and a working stream",
		Long: "Find what stands between this host and a working stream. Run it as the user that runs\n" +
			"`serve`, with the same flags. Exits with 1 if it finds a fault.",
		Example: "  collector doctor --interface eth2 --ring 1GiB --switch-ip 192.0.2.1",
		Args:    cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path = cmp.Or(path, cli.DefaultConfig("collector"))
			configErr := borrowConfig(path, cmd.Flags())
			if err := errors.Join(configErr, s.placeRings(cmd.Flags())); err != nil {
				return err
			}
			if err := setUpSMC(eid, pnetIDs); err != nil {
				return err
			}
			report := new(doctor.Report)
			diagnosis.Examine(report, s.config, s.engine, completePeer(peer), marks)
			if target.useSMC || eid != "" || len(pnetIDs) > 0 {
				smc.Examine(report)
			}
			collectors, err := target.dial(cmd.Context())
			if err != nil {
				report.Judge("service", err, "")
			}
			for _, c := range collectors {
				examineService(cmd.Context(), report, c, cmd.Flags().Changed("collector"))
			}
			return cli.PrintDiagnosis(report, asJSON)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&path, "config", "c", "", "the YAML `file` that serve takes")
	engineFlags(f, &s.engine)
	storageFlags(f, &s.config, &s.buffer)
	nodeFlag(f, &s.config)
	cli.Flag(f, &peer.Addr, "switch-ip", "", "the `address` that the switch sends from", parseAddr)
	cli.Flag(f, &peer.Form, "roce", "v2", "the switch's `form` of RoCE: v1, v2 or v2-ipv6", roce.ParseForm)
	cli.Flag(f, &peer.Transport, "transport", "uc", "the switch's `transport`: uc or rc", roce.ParseTransport)
	cli.Flag(f, &peer.VLAN, "vlan", "", "the `id` of the switch's VLAN", conf.Within[uint16](0, 4094))
	cli.Flag(f, &marks.Priority, "priority", "0", "the `priority` in the switch's telemetry, for the check of PFC", conf.Within(0, 7))
	cli.Flag(f, &marks.DSCP, "dscp", "0", "the `dscp` in the switch's telemetry, for the check of PFC", conf.Within(0, 63))
	target.flags(f, defaultAddress)
	cli.Flag(f, &eid, "set-eid", "", "give this host an SMC EID with this `name`, until it restarts", smc.ParseName)
	f.StringSliceVar(&pnetIDs, "set-pnetid", nil, "put RDMA devices or interfaces in an SMC link group, each as `NAME=DEVICE`")
	cli.JSONFlag(f, &asJSON)
	return cmd
}

func setUpSMC(eid string, pnetIDs []string) error {
	if eid != "" {
		if err := cmp.Or(smc.Available(), smc.AddEID(eid)); err != nil {
			return fmt.Errorf("--set-eid: %w", err)
		}
	}
	for _, text := range pnetIDs {
		id, device, _ := strings.Cut(text, "=")
		if id == "" || device == "" {
			return fmt.Errorf("--set-pnetid %q: use a name and a device, such as NET1=mlx5_0", text)
		}
		if err := cmp.Or(smc.Available(), smc.AddPnetID(id, device)); err != nil {
			return fmt.Errorf("--set-pnetid %s: %w", text, err)
		}
	}
	return nil
}

// borrowConfig takes from serve's config what the doctor has a flag for. TLS is not shared, since the doctor is a client.
func borrowConfig(path string, flags *pflag.FlagSet) (err error) {
	if path == "" {
		return nil
	}
	served := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	new(daemon).flags(served)
	if err := cli.LoadConfig(path, served); err != nil {
		return err
	}
	flags.VisitAll(func(f *pflag.Flag) {
		given := served.Lookup(f.Name)
		inConfig := given != nil && given.Changed
		if inConfig && !f.Changed && !strings.HasPrefix(f.Name, "tls-") {
			err = errors.Join(err, flags.Set(f.Name, given.Value.String()))
		}
	})
	listen := served.Lookup("listen").Value.String()
	if rpc.IsLoopback(listen) && !flags.Changed("collector") {
		err = errors.Join(err, flags.Lookup("collector").Value.Set(listen))
	}
	return err
}

// completePeer makes the form and the address agree, as a controller's config does.
func completePeer(peer engine.Peer) engine.Peer {
	switch {
	case peer.Addr.Is6() && peer.Form != roce.V1:
		peer.Form = roce.V2IPv6
	case peer.Form != roce.V2IPv4:
		peer.Addr = netip.IPv6Unspecified()
	case !peer.Addr.IsValid():
		peer.Addr = netip.IPv4Unspecified()
	}
	return peer
}

// examineService looks at the running collector. There need be none unless the user named one.
func examineService(ctx context.Context, report *doctor.Report, target *remote, named bool) {
	req := &api.GetStatusRequest{MaxMissing: new(uint32)}
	before, err := target.status(ctx, req)
	after := before
	if err == nil && len(before.GetStreams()) > 0 {
		time.Sleep(doctor.Interval)
		after, err = target.status(ctx, req)
	}
	if err != nil && !named {
		report.Skip("no collector answers at "+target.address, "service", "records")
		return
	}
	answers := report.Judge("service", err, "engine %s on %s", after.GetDevice().GetEngine(), after.GetDevice().GetName())
	if !answers {
		return
	}
	report.Collection(before, after)
}
