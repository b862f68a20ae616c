package service

import (
	"errors"
	"fmt"
)

// Kind says why a request was refused, for a front end to put in its protocol's terms.
type Kind int

// The kinds of refusal.
const (
	Invalid    Kind = iota // the request is malformed; any error but an *Error is of this kind
	TooLarge               // it is past a bound on size
	NotFound               // it names a limit or a reservation that does not exist
	Impossible             // it is well formed, but can never be carried out
	Conflict               // a limit cannot carry it out now
	Busy                   // the daemon is at a bound; it may be tried again
	Internal               // the fault is the daemon's
)

// Error is a refusal of some Kind. A refused request charges nothing.
type Error struct {
	Kind Kind
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf is fmt.Errorf for a refusal of the given kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{kind, fmt.Errorf(format, args...)}
}

// KindOf returns an error's kind.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Invalid
}
