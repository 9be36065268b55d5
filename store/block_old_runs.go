package store

// parseOldRuns is parseRuns for the blocks of version 1.
func parseOldRuns(runs []blockRun, desc []byte) ([]blockRun, error) {
	named := map[uint32]string{}
	d := descReader{rest: desc}
	for len(d.rest) > 0 {
		if len(runs) == blockRuns {
			return nil, errBadBlock
		}
		var run blockRun
		run.Epoch = d.epoch()
		nameField := d.unsigned() // the name's length plus one, or 0 for the same name as before
		if nameField > 0 {
			named[run.Epoch] = string(d.take(nameField - 1))
		}
		run.Switch = named[run.Epoch]

		run.First = d.unsigned()
		run.count = d.count()
		run.Gap = Gap{Lost: d.unsigned(), Overrun: d.unsigned(), Unstored: d.unsigned(), Skipped: d.unsigned()}
		run.GapStart = int64(d.unsigned())
		run.Clock = Clock{Wall: int64(d.unsigned()), Switch: d.unsigned()}
		runs = append(runs, run)
	}
	return runs, d.err
}
