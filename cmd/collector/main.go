// Command collector takes packet headers from switches by RDMA, accounts for
// every record, and answers questions from them.
package main

import (
	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/platform/cli"
)

const defaultAddress = "127.0.0.1:7470"

func main() {
	root := &cobra.Command{
		Use:   "collector",
		Short: "Collect packet headers from P4 switches by RDMA, and account for every record",
		Long: "Collect packet headers from P4 switches by RDMA, and account for every record.\n\n" +
			"Start with `collector demo --web`, which needs no switch and no privileges.",
	}
	cobra.EnableCommandSorting = false
	root.AddCommand(demoCommand(), serveCommand(), webCommand(), statusCommand(), doctorCommand(), verifyCommand(), importCommand(),
		queryCommand(), tailCommand(), topCommand(), seriesCommand(), flowsCommand(), connectionsCommand(),
		rdmaCommand(), burstsCommand(), dropsCommand(), exportCommand(), smcCommand())
	cli.Main(root)
}
