package limits

import "slices"

// A limit that leaves the configuration, or changes so that its usage cannot
// carry over, is retired: it enforces nothing, but keeps its usage and bans
// until they have run out. So rolling back a bad deployment pardons nobody.

// maxRetired is how many limits are kept so.
const maxRetired = 64

const goneMessage = "limit is gone; its usage and bans are kept until they run out, in case it returns"

// named returns the limit of that name, and then the retired ones, the latest first.
func (r *Registry) named(name string) (found []*Limiter) {
	if l := r.Find(name); l != nil {
		found = append(found, l)
	}
	for _, l := range r.retired {
		if l.Name() == name {
			found = append(found, l)
		}
	}
	return found
}

// inherit retires whatever of old r has not taken over.
func (r *Registry) inherit(old *Registry) {
	for _, l := range slices.Concat(old.All, old.retired) {
		if l.own == nil || r.owner(l) == nil {
			r.retire(*l)
		}
	}
}

// retire keeps l if there is room, and it has something that no later limit of its name has.
func (r *Registry) retire(l Limiter) (kept *Limiter) {
	if l.own != nil && (l.Engine() == nil || l.Engine().Stats().Keys == 0) {
		l.own = nil // a shared limit's usage stays in Redis
	}
	if len(r.retired) == maxRetired || l.own == nil && (l.NumBans() == 0 || len(r.named(l.Name())) > 0) {
		return nil
	}
	if successor := r.Find(l.Name()); successor != nil && l.own != nil {
		*successor.retired = append(*successor.retired, l.own)
	}
	l.retired, l.tiers, l.rates, r.retired = new([]Store), nil, nil, append(r.retired, &l)
	return &l
}
