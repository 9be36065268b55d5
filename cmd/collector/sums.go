package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
)

// This file has the flags and the words that the questions with groups or intervals share.

func groupFlag(f *pflag.FlagSet, to *query.Grouping, initial, remark string) {
	const usage = "the `columns` of query to group by, such as src/24,dport; src/24 takes IPv6's /64, and src/24/48 sets both"
	cli.Flag(f, to, "group", initial, usage+remark, query.ParseGrouping)
}

func sumFlags(f *pflag.FlagSet, by *query.Measure, peaks *bool, use string) {
	cli.Flag(f, by, "by", "bytes", "the `figure` to "+use+": bytes, packets, dropped, latency or queue", query.ParseSumMeasure)
	f.BoolVar(peaks, "peaks", false, "show the highest latency and queue depth too, which can take longer")
}

// explainRefusal words a question's refusal with the flags of a coarser one. It returns any other error as it is.
func explainRefusal(err error, memory memoryCap) error {
	tooMany, refused := errors.AsType[*query.TooManyError](err)
	if !refused {
		return err
	}
	problem := fmt.Sprintf("the answer needs more than %s %s", units.Count(uint64(tooMany.Limit)), tooMany.What)
	var remedies []string
	if tooMany.Step > 0 {
		remedies = append(remedies, "--step "+units.Step(tooMany.Step))
	}
	if tooMany.Regroup && len(tooMany.Group) > 0 {
		remedies = append(remedies, "--group "+tooMany.Group.String())
	} else if tooMany.Regroup {
		remedies = append(remedies, "a --group with fewer values")
	}
	if tooMany.What == query.CountedPorts {
		remedies = append(remedies, "--switch")
	}
	if tooMany.LowerTop {
		remedies = append(remedies, "a lower --top")
	}
	if tooMany.What != query.CountedIntervals {
		remedies = append(remedies, "a filter")
	}
	remedies = append(remedies, "a shorter range (--since, --until)")
	if tooMany.Memory > 0 {
		problem += ", which is all that --max-memory " + units.Size(int64(memory)) + " holds"
		remedies = append(remedies, "more memory")
	}
	return fmt.Errorf("%s: ask with %s", problem, strings.Join(remedies, ", or "))
}
