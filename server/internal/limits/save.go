package limits

import (
	"encoding/gob"
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/archive"
)

// A limit has two sections in a state file: usage/NAME, unless it is shared, and bans/NAME.
const (
	usageSection = "usage"
	bansSection  = "bans"
)

// Sources returns the sections that save the limits.
func Sources(all []*Limiter) (sources []archive.Source) {
	for _, l := range all {
		if local := l.Engine(); local != nil {
			sources = append(sources, archive.Source{Name: usageSection + "/" + l.Name(), Save: local.Save})
		}
		sources = append(sources, archive.Source{Name: bansSection + "/" + l.Name(), Save: func(w io.Writer) error {
			return gob.NewEncoder(w).Encode(l.Bans())
		}})
	}
	return sources
}

// Restore loads one of those sections into the limit that find gives for its
// name. It returns that limit if the section was usage, and the limit took it.
func Restore(section archive.Section, find func(name string) *Limiter, log *slog.Logger) (*Limiter, error) {
	kind, name, _ := strings.Cut(section.Name, "/")
	switch l := find(name); {
	case kind == bansSection:
		var saved []Ban
		err := gob.NewDecoder(section.Data).Decode(&saved)
		if l != nil {
			l.RestoreBans(saved)
		}
		return nil, err
	case kind != usageSection:
		return nil, errors.New("unknown section")
	case l == nil || l.Engine() == nil:
		log.Info("dropping the saved usage of a limit that is gone or now shared", "limit", name)
	default:
		if err := l.Engine().Restore(section.Data); !errors.Is(err, engine.ErrIncompatible) {
			return l, err
		}
		log.Warn("limit starts afresh: its algorithm or window has changed", "limit", name)
	}
	return nil, nil
}
