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
// usage is saved as usage/NAME#N. Banned senders are in bans/*.
const (
	usageSection = "usage"
	bansSection  = "bans"
	// ReservationsSection is the daemon's. It comes last, since it refers to the usage.
	ReservationsSection = "reservations"
	// OutboxSection is the daemon's too, and only there if Redis has yet to hear of something.
	OutboxSection = "outbox"
)

// Sources returns the sections that save the registry, and the limits whose
// usage they hold, each under the name that its section has.
func (r *Registry) Sources() (sources []archive.Source, saved []*Limiter) {
	for i, l := range slices.Concat(r.All, r.retired) {
		if l.own != nil && l.Engine() != nil {
			named := *l
			if i >= len(r.All) {
				named.spec = &Spec{Name: fmt.Sprint(l.Name(), "#", i)}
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
	if !r.Senders.Empty() {
		sources = append(sources, archive.Source{Name: bansSection + "/" + everyLimit, Save: r.saveSenders})
	}
	return sources, saved
}

// RestoreFunc loads the reservations, given the limits that took each section of usage.
type RestoreFunc func(data io.Reader, restored map[string]*Limiter) error

// Restore loads sections into a registry that is not yet in use, which must be discarded
// after an error. That is archive's ErrDamaged or ErrNewer. reservations may be nil.
func (r *Registry) Restore(sections []archive.Section, reservations RestoreFunc) (err error) {
	restored := map[string]*Limiter{}
	for _, section := range sections {
		if section.Name != ReservationsSection {
			err = r.restore(section, restored)
		} else if reservations != nil {
			err = reservations(section.Data, restored)
		}
		if err != nil {
			return SectionError(section, err)
		}
	}
	return nil
}

// SectionError turns the failure to load a section into archive's ErrDamaged or ErrNewer.
func SectionError(section archive.Section, err error) error {
	cause := archive.ErrDamaged
	if errors.Is(err, engine.ErrNewerFormat) {
		cause = archive.ErrNewer
	}
	return fmt.Errorf("%w: %.80q: %w", cause, section.Name, err)
}

// restore adds the limit that takes a section of usage to restored, under the section's name.
func (r *Registry) restore(section archive.Section, restored map[string]*Limiter) error {
	kind, label, _ := strings.Cut(section.Name, "/")
	name, _, wasRetired := strings.Cut(label, "#")
	if kind == bansSection && name == everyLimit {
		return r.restoreSenders(section.Data)
	}
	l := r.Find(name)
	gone := Limiter{options: r.Options, spec: &Spec{Name: name, MaxKeys: r.MaxKeys}, bans: new(bans.List), senders: r.Senders, counts: r.NewCounters(), pending: new(pendingHolds)}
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
	case OutboxSection:
		return nil
	case usageSection:
	default:
		return errors.New("unknown section")
	}
	local, err := engine.Load(section.Data, r.engineOptions(gone.spec.MaxKeys)...)
	if err != nil {
		return err
	}
	gone.own, gone.spec.Limit, gone.storeMaxKeys = Local{local}, local.Limit(), gone.spec.MaxKeys
	gone.setTerms(gone.spec.Terms, gone.own)
	if l != nil && gone.spec.keepsStore(l.spec) && l.Engine().Stats().Keys == 0 {
		empty := l.own
		restored[label] = l
		return errors.Join(empty.Close(), local.SetLimit(l.spec.Limit), l.setStore(gone.own))
	}
	if l != nil && !wasRetired {
		r.Logger().Warn("limit starts afresh: its algorithm, window length or sharing changed", "limit", name)
	}
	kept := r.retire(gone)
	if kept == nil || kept.own == nil {
		return local.Close()
	}
	if restored[label] = kept; l == nil {
		r.Logger().Info(goneMessage, "limit", name)
	}
	return nil
}
