package rulefile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// fileListings yields the entries of the clients file. Each is valid until the next.
func (c *compiler) fileListings(yield func(*listing) bool) {
	name := c.source.show("clients.file", c.Clients.File)
	if err := c.file.err; err != nil {
		fix := "give a path that is absolute, or relative to the rules file"
		if errors.Is(err, errTooLarge) {
			fix = "verify so many clients in a proxy or a callback"
		}
		c.report(c.source.errorAt("clients.file", fmt.Sprintf("cannot read %q: %v", name, err), fix))
		return
	}
	text := c.file.text
	if err := cmp.Or(checkIsText(text), checkClientsText(text)); err != nil {
		c.failAt(Error{File: name, Line: err.Line}, err.Cause, err.Fix)
		return
	}
	s := splitter{tiers: c.ruleTiers, buffer: bufio.NewReader(nil)}
	var env environment
	var l listing
	warned := false
	at := Error{File: name}
	for line := range strings.Lines(text) {
		at.Line++
		columns, err := s.columns(trim(line))
		if err != nil { // the lines after it would only repeat the mistake
			c.failAt(at, err.Cause, err.Fix)
			return
		} else if columns == nil {
			if s.skippedRow && !warned {
				warned = true
				c.warn("clients.file", fmt.Sprintf("line %d starts with #, so its key is not listed", at.Line), "delete the row, or if it is a client, take the # away")
			}
			continue
		}
		if l, err = newListing(columns, &env); err != nil {
			c.failAt(at, err.Cause, err.Fix)
		} else if l.at = at; !yield(&l) {
			return
		}
		if c.full() || env.spent {
			return
		}
	}
}

func newListing(columns []string, env *environment) (l listing, err *Error) {
	if len(columns) < 2 || len(columns) > 3 || columns[1] == "" {
		return l, &Error{Cause: listingCause, Fix: "write them in that order, as in sha256:HEX paid acme, and start any other line with #"}
	}
	if l.writtenKey = columns[0]; hasReference(columns[1]) {
		l.tierReference = columns[1]
	}
	into := [...]*string{&l.key, &l.tier, &l.id}
	for i, column := range columns {
		if *into[i], err = env.expand(column); err != nil {
			break
		}
	}
	if err == nil && strings.Contains(l.id, " #") {
		err = &Error{Cause: "# may be part of the client id, or start a comment", Fix: "put a comment on a line of its own, and no space before # in an id"}
	}
	return l, err
}
