package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/drops"
)

// writeTimeout is how long a client may take to read the next piece of an answer.
const writeTimeout = 30 * time.Second

// response is the answer to one request: a JSON object, several on a line each, or a file.
type response struct {
	w http.ResponseWriter
	// inLines means that the client reads an object from each line.
	inLines bool
	begun   bool
}

func (r *response) Write(data []byte) (int, error) {
	r.begun = true
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // only a test's writer has none
	return r.w.Write(data)
}

// send writes an object, and sends it on its way.
func (r *response) send(object any) error {
	r.setType()
	if err := json.NewEncoder(r).Encode(object); err != nil {
		return err
	}
	return http.NewResponseController(r.w).Flush()
}

func (r *response) setType() {
	contentType := "application/json"
	if r.inLines {
		contentType = "application/x-ndjson"
	}
	r.w.Header().Set("Content-Type", contentType)
}

// fail ends the answer with an error. A file that has begun is broken off, so that nobody takes it for whole.
func (r *response) fail(err error) {
	if r.begun && !r.inLines {
		panic(http.ErrAbortHandler)
	}
	failure := explain(err)
	if !r.begun {
		r.setType()
		r.w.Header().Del("Content-Disposition")
		if failure.Status == http.StatusUnauthorized {
			r.w.Header().Set("WWW-Authenticate", "Bearer")
		}
		r.w.WriteHeader(failure.Status)
	}
	_ = r.send(map[string]*refusal{"error": failure}) // the client has gone
}

// refusal is an error as the API gives it.
type refusal struct {
	Status int `json:"status"`
	// Message gives the cause and the remedy.
	Message string `json:"message"`
	// Parameter is the one at fault, if one is.
	Parameter string `json:"parameter,omitempty"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(httpStatus int, format string, args ...any) error {
	return &refusal{Status: httpStatus, Message: fmt.Sprintf(format, args...)}
}

func explain(err error) *refusal {
	known, isRefusal := errors.AsType[*refusal](err)
	tooMany, isTooMany := errors.AsType[*query.TooManyError](err)
	switch {
	case isRefusal:
		return known
	case isTooMany:
		return &refusal{Status: http.StatusUnprocessableEntity, Message: tooManyText(tooMany)}
	case errors.Is(err, drops.ErrFlowTooFast):
		const remedy = ": leave it out with a filter, or raise --web-memory"
		return &refusal{Status: http.StatusUnprocessableEntity, Message: err.Error() + remedy}
	case status.Code(err) == codes.ResourceExhausted:
		return &refusal{Status: http.StatusTooManyRequests, Message: err.Error()}
	case status.Code(err) != codes.Unknown:
		return &refusal{Status: http.StatusBadGateway, Message: err.Error()}
	}
	return &refusal{Status: http.StatusInternalServerError, Message: err.Error()}
}

func tooManyText(e *query.TooManyError) string {
	var remedies []string
	if e.Step > 0 {
		remedies = append(remedies, "a step of "+units.Step(e.Step))
	}
	if e.Regroup && len(e.Group) > 0 {
		remedies = append(remedies, "group by "+e.Group.String())
	}
	remedies = append(remedies, "a filter", "a shorter time range")
	if e.Memory > 0 {
		remedies = append(remedies, "more --web-memory")
	}
	return fmt.Sprintf("the answer needs more than %s %s: try %s", units.Count(uint64(e.Limit)), e.What, strings.Join(remedies, ", or "))
}
