package fleet

import (
	"fmt"

	"github.com/weir/weir/engine"
)

// Validate returns an error if that many nodes cannot share the limit. It needs no Redis.
func Validate(limit engine.Limit, nodes int) error {
	if err := checkNodes(nodes); err != nil {
		return err
	}
	_, err := newPolicy(limit, int64(nodes), defaultLeasing)
	return err
}

func checkNodes(nodes int) error {
	if nodes < 1 || nodes > maxNodes {
		return fmt.Errorf("fleet: the number of nodes must be from 1 to %d, not %d", maxNodes, nodes)
	}
	return nil
}
