package query

import (
	"errors"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// ErrUndecided refuses a filter on bytes that the records lack, since its empty answer would mislead.
var ErrUndecided = errors.New("the filter is refused: no record is known to match, and some lack the bytes that it tests; " +
	"test only headers, since no record holds payload")

// CheckDecided takes the coverage of an answer about a scope. Its error is ErrUndecided.
func CheckDecided(scope *scan.Scope, c *scan.Coverage) error {
	if c.Matched == 0 && c.Undecided > 0 && scope.Filter.Indexes() {
		return ErrUndecided
	}
	return nil
}
