package rulefile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/descriptor"
	"github.com/weir/weir/server/internal/limits"
)

const (
	maxEnvoyPaths = 10_000   // files and folders
	maxEnvoySize  = 64 << 20 // of all the files, with their aliases written out
)

// paths reads one path or a list of them, each relative to the rules file.
func (r *reader) paths(v value) []string {
	paths := r.texts(v)
	for i, path := range paths {
		if path == "" || filepath.IsAbs(path) {
			continue
		}
		paths[i] = filepath.Join(filepath.Dir(r.source.file), path)
		if ref, ok := r.source.references[item(v.field, i)]; ok {
			r.source.references[item(v.field, i)] = reference{ref.written, paths[i]}
		}
	}
	return paths
}

// envoyPath is a file or folder that one item of Config.Envoy leads to.
type envoyPath struct {
	path            string
	folder, ignored bool
	err             error
}

// findEnvoy lists root and all that is below it. It follows symbolic links and passes over hidden
// names, so it finds each file of a Kubernetes ConfigMap once, and not again under "..data".
func (c *Config) findEnvoy(root string) []envoyPath {
	rules, _ := os.Stat(c.source.file)
	found := []envoyPath{{path: root}}
	var folders []fs.FileInfo
	for i := 0; i < len(found) && len(found) <= maxEnvoyPaths; i++ {
		p := &found[i]
		info, err := os.Stat(p.path)
		var entries []fs.DirEntry
		switch p.folder = err == nil && info.IsDir(); {
		case p.folder && !slices.ContainsFunc(folders, func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }):
			folders = append(folders, info)
			entries, err = os.ReadDir(p.path)
		case p.folder || i == 0:
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(p.path))), os.SameFile(rules, info):
			p.ignored, err = true, nil
		}
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			p.err = pathErr.Err
		}
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				found = append(found, envoyPath{path: filepath.Join(found[i].path, entry.Name())})
			}
		}
	}
	return found
}

// envoyPaths returns the files and folders whose change could change what Envoy leads to.
func (c *Config) envoyPaths() (paths []string) {
	for _, root := range c.Envoy {
		if root == "" {
			continue
		}
		for _, p := range c.findEnvoy(root) {
			if !p.ignored {
				paths = append(paths, p.path)
			}
		}
	}
	return paths
}

// compileEnvoy reads Envoy's files, and adds the limits that count for them.
func (c *compiler) compileEnvoy() {
	if len(c.Envoy) == 0 || !c.program.BehindProxy || c.failed["envoy"] {
		return
	}
	files := &envoyFiles{
		compiler: c, tree: new(descriptor.Tree), read: map[string]bool{},
		places: map[*descriptor.Node]place{}, texts: map[string]string{}, named: map[limitName]bool{},
	}
	for i, root := range c.Envoy {
		if field := item("envoy", i); !c.failed[field] {
			files.load(field, root)
		}
	}
	for _, r := range files.replaced {
		if !files.named[r.limitName] {
			files.warnAt(r.place, "replaces", fmt.Sprintf("no limit of the domain is named %.60q, so none is replaced", r.name), "give that name to a rate_limit")
		}
	}
	c.plan.Envoy = files.tree
	for name, limit := range descriptor.Limits {
		if _, taken := c.Limits[name]; taken {
			c.fail("limits."+name, "this name is that of a limit which counts for Envoy's files", "choose another")
		}
		c.plan.Limits = append(c.plan.Limits, limits.Spec{
			Name: name, Terms: limits.Terms{Limit: limit, Unlimited: true}, BuiltIn: true, Shared: c.Redis != "", OnOutage: limits.OutageShare,
		})
	}
	if c.Redis != "" && c.program.CheckShared != nil {
		c.checkShared(limits.Spec{Fleet: c.fleet}, nil)
	}
	if c.Redis != "" && c.Nodes == 0 {
		c.plan.NoNodes = cmp.Or(c.plan.NoNodes, c.source.errorAt("envoy",
			"the number of nodes is not given, so while Redis is away each node admits the whole of every limit", "add it at the top, as in nodes: 3"))
	}
}

// envoyFiles gathers files into one tree. Those of one domain are merged.
type envoyFiles struct {
	*compiler
	tree   *descriptor.Tree
	read   map[string]bool // by path
	size   int
	places map[*descriptor.Node]place
	texts  map[string]string

	named    map[limitName]bool
	replaced []replacement
}

type limitName struct{ domain, name string }

// replacement is one item of a limit's replaces.
type replacement struct {
	limitName
	place
}

func (f *envoyFiles) warnAt(at place, field, cause, fix string) {
	if len(f.plan.warnings) < maxMistakes {
		f.plan.warnings = append(f.plan.warnings, &Error{File: at.file, Line: at.line, Field: "envoy." + field, Cause: cause, Fix: fix})
	}
}

// intern returns one copy of a text that many descriptors have, which is then likely to be in the cache.
func (f *envoyFiles) intern(text string) string {
	if _, known := f.texts[text]; !known {
		f.texts[text] = text
	}
	return f.texts[text]
}

// place is where a descriptor was given.
type place struct {
	file string
	line int
}

// load adds the files that one item of Config.Envoy leads to.
func (f *envoyFiles) load(field, root string) {
	fail := func(cause, fix string) { f.add(f.source.errorAt(field, cause, fix)) }
	found, files := f.findEnvoy(root), 0
	if len(found)+len(f.read) > maxEnvoyPaths {
		fail(fmt.Sprintf("there are more than %d files and folders", maxEnvoyPaths), "name a folder that holds only Envoy's limits")
		return
	}
	var ignored []string
	for _, p := range found {
		name := p.path
		if shown := f.source.show(field, root); shown != root {
			name = shown + strings.TrimPrefix(name, filepath.Clean(root))
		}
		var data []byte
		switch {
		case f.full() || f.size > maxEnvoySize:
			return
		case p.ignored && filepath.Clean(p.path) != filepath.Clean(f.source.file):
			ignored = append(ignored, name)
			continue
		case p.ignored, p.folder && p.err == nil:
			continue
		case p.err == nil:
			data, p.err = readWhole(p.path)
		}
		if files++; p.err != nil {
			fail(fmt.Sprintf("cannot read %q: %v", name, p.err), "name a readable file or folder, by a path that is absolute or relative to the rules file")
		} else if path := filepath.Clean(p.path); !f.read[path] {
			f.read[path] = true
			if f.parse(name, data); f.size > maxEnvoySize {
				fail(fmt.Sprintf("the files hold more than %d MiB", maxEnvoySize>>20), "use fewer descriptors")
			}
		}
	}
	const fix = "end the name of each of Envoy's files in .yaml, .yml or .json"
	if files == 0 {
		fail(fmt.Sprintf("the folder %q holds no file of limits", f.source.show(field, root)), fix)
	} else if len(ignored) > 0 {
		f.warn(field, fmt.Sprintf("%q is not read, which goes for %d of the folder's files", ignored[0], len(ignored)), fix)
	}
}
