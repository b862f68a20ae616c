package result

import (
	"errors"
	"runtime"
	"runtime/debug"

	"github.com/klauspost/cpuid/v2"
	"github.com/shirou/gopsutil/v4/mem"
)

// Machine is the hardware and software that a run was measured on.
type Machine struct {
	CPU, Platform, Go string
	Cores             int
	Memory            uint64
	Modules           map[string]string // version by module path
}

// ThisMachine describes the machine and the build that it is called in.
func ThisMachine() (Machine, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return Machine{}, err
	}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return Machine{}, errors.New("the program was built without module information")
	}
	m := Machine{
		CPU:      cpuid.CPU.BrandName,
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Go:       runtime.Version(),
		Cores:    runtime.NumCPU(),
		Memory:   memory.Total,
		Modules:  map[string]string{},
	}
	for _, dep := range build.Deps {
		m.Modules[dep.Path] = dep.Version
	}
	return m, nil
}
