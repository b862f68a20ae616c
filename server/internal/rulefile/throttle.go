package rulefile

import (
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/limits"
)

const throttleFix = "write rate: unlimited and no algorithm, since each call brings its rate"

// AddThrottle adds the limit of CL.THROTTLE, or checks the one that the file defines. It
// comes last, so that the other limits keep their numbers.
func (p *Plan) AddThrottle() *Error {
	spec := limits.ThrottleSpec
	at := slices.IndexFunc(p.Limits, func(l limits.Spec) bool { return strings.EqualFold(l.Name, spec.Name) })
	if at < 0 {
		if len(p.Limits) > 0 {
			spec.Fleet = p.Limits[0].Fleet // every limit has the same
		}
		p.Limits = append(p.Limits, spec)
		return nil
	}
	switch own := &p.Limits[at]; {
	case own.Name != spec.Name:
		return p.ErrorAt("limits."+own.Name, "this differs from a built-in limit's name only in letter case", "write "+spec.Name)
	case own.Limit.Algorithm != spec.Limit.Algorithm:
		return p.ErrorAt("limits."+own.Name, "the limit of CL.THROTTLE must be a "+spec.Limit.Algorithm.String(), throttleFix)
	case !own.Unlimited || own.Rated():
		p.warnings = append(p.warnings, p.ErrorAt("limits."+own.Name, "no rate in the file applies to CL.THROTTLE", throttleFix))
	}
	return nil
}
