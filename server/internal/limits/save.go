package limits

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/archive"
	"github.com/weir/weir/server/internal/bans"
)

// A limit has two sections in a state file: usage/NAME, unless it is shared, and
// bans/NAME. The retired limits follow. Several may have had one name, so their
// usage is saved as usage/NAME#N.
const (
	usageSection = "usage"
	bansSection  = "bans"
)

// Sources returns the sections that save the registry, and the limits whose
// usage they hold, each under the name that its section has.
func (r *Registry) Sources() (sources []archive.Source, saved []*Limiter) {
	for i, l := range slices.Concat(r.All, r.retired) {
		if l.store != nil && l.Engine() != nil {
			named := *l
			if i >= len(r.All) {
				named.spec.Name += fmt.Sprint("#", i)
			}
			saved = append(saved, &named)
			sources = append(sources, archive.Source{Name: usageSection + "/" + named.Name(), Save: l.Engine().Save})
		}
		if r.named(l.Name())[0] == l {
			sources = append(sources, archive.Source{Name: bansSection + "/" + l.Name(), Save: func(w io.Writer) error {
				return gob.NewEncoder(w).Encode(l.Bans())
			}})
		}
	}
	return sources, saved
}

// Restore loads one of those sections into a registry that is not yet in use.
// If it is usage, the limit that took it is added to restored, under the section's name.
func (r *Registry) Restore(section archive.Section, restored map[string]*Limiter) error {
	kind, label, _ := strings.Cut(section.Name, "/")
	name, _, wasRetired := strings.Cut(label, "#")
	l := r.Find(name)
	gone := Limiter{options: r.Options, spec: Spec{Name: name, MaxKeys: r.MaxKeys}, bans: new(bans.Table), counts: r.NewCounters(), pending: new(pendingHolds)}
	if earlier := r.named(name); len(earlier) > 0 {
		gone.bans, gone.spec.MaxKeys = earlier[0].bans, earlier[0].spec.MaxKeys
	}
	switch kind {
	case bansSection:
		var saved []Ban
		err := gob.NewDecoder(section.Data).Decode(&saved)
		gone.RestoreBans(saved)
		r.retire(gone)
		return err
	case usageSection:
	default:
		return errors.New("unknown section")
	}
	local, err := engine.Load(section.Data, r.engineOptions(gone.spec.MaxKeys)...)
	if err != nil {
		return err
	}
	gone.store, gone.spec.Limit, gone.storeMaxKeys = Local{local}, local.Limit(), gone.spec.MaxKeys
	if l != nil && gone.spec.keepsStore(&l.spec) && l.Engine().Stats().Keys == 0 {
		empty := l.store
		l.store, restored[label] = gone.store, l
		return errors.Join(empty.Close(), local.SetLimit(l.Limit()))
	}
	if l != nil && !wasRetired {
		r.Logger().Warn("limit starts afresh: its algorithm, window length or sharing changed", "limit", name)
	}
	kept := r.retire(gone)
	if kept == nil || kept.store == nil {
		return local.Close()
	}
	if restored[label] = kept; l == nil {
		r.Logger().Info(goneMessage, "limit", name)
	}
	return nil
}
