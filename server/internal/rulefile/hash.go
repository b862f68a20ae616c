package rulefile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Hash tells configurations apart, whatever their layout, comments and order of fields.
//
// Anyone who can read the metrics could test guesses against it, so it depends on no secret. A
// value from the environment counts as its reference, API keys only by their number in each
// tier, a header matcher only by its name, the Redis URL only by being there, and Envoy's files
// without their paths or a value that may be a credential.
func Hash(config *Config, plan *Plan) string {
	sum := sha256.New()
	h := hasher{sum, map[string]string{}}
	for _, field := range slices.Sorted(maps.Keys(config.source.references)) {
		h.references[looseName(field)] += config.source.references[field].written
	}
	public := *config
	public.Redis, public.Clients.Keys, public.Clients.File, public.Envoy = "", nil, "", nil
	delete(h.references, "redis")
	delete(h.references, "clients.file")
	h.walk("", reflect.ValueOf(public))

	d, keysByTier := &plan.Clients, map[string]int{}
	for _, e := range d.keys.pages.all() {
		keysByTier[d.origins[e.Tier].shown]++
	}
	fmt.Fprintln(sum, keysByTier, config.Redis != "") // a map prints in order of key
	if plan.Envoy != nil {
		fmt.Fprintf(sum, "%q", plan.Envoy.Outline())
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// looseName is the same for a field as the file spells it and as Go does.
func looseName(field string) string { return strings.ToLower(strings.ReplaceAll(field, "_", "")) }

type hasher struct {
	out        io.Writer
	references map[string]string // by looseName
}

// walk writes a line for each value that is set. It goes by reflection, so that no new field can be forgotten.
func (h hasher) walk(field string, v reflect.Value) {
	if written, ok := h.references[looseName(field)]; ok && v.Kind() != reflect.Slice { // a list's items have their own
		fmt.Fprintf(h.out, "%q from %q\n", field, written)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			h.walk(field, v.Elem())
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.Anonymous {
				h.walk(field, value)
			} else if f.IsExported() {
				h.walk(strings.TrimPrefix(field+"."+f.Name, "."), value)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			h.walk(item(field, i), v.Index(i))
		}
	case reflect.Map:
		for _, key := range slices.SortedFunc(v.Seq(), func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) }) {
			if fmt.Fprintf(h.out, "%q has %q\n", field, key); !strings.HasSuffix(field, ".Header") {
				h.walk(field+"."+key.String(), v.MapIndex(key))
			}
		}
	default:
		if !v.IsZero() {
			fmt.Fprintf(h.out, "%q is %#v\n", field, v)
		}
	}
}
