package recovery

import (
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
)

func TestTheLossOfAStreamThatLeftNoTraceIsInDoubt(t *testing.T) {
	for _, remembered := range []bool{false, true} {
		s := books.Stream{State: books.AwaitingCount}
		if remembered {
			s.Buffer = books.Memory
		}
		settled, _ := Amend(s, 700, time.Now())
		inDoubt := strings.Contains(settled.Error, "may have been collected")
		if settled.Ledger.Exact || settled.Ledger.Lost != 700 || inDoubt == remembered {
			t.Errorf("remembered: %v, it is %+v", remembered, settled)
		}
	}
}
