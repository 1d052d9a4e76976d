package serverconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// defaultIncludes is where the server looks for substitutions if include_from is not set.
const defaultIncludes = "/etc/metrika.xml"

// sections are the only top-level elements that are resolved, so that the rest of a config cannot get in the way.
var sections = []string{
	"zookeeper", "keeper", "auxiliary_zookeepers", "keeper_server", "openSSL", "tcp_port", "http_port", "include",
}

func preprocess(file string) (*element, error) {
	p := &parser{}
	root, err := p.file(file)
	if err != nil {
		return nil, err
	}
	overrides, err := overridesOf(file)
	if err != nil {
		return nil, err
	}
	for _, name := range overrides {
		with, err := p.file(name)
		// The server passes over a file with another root, such as a dictionary's.
		if err == nil && (with.name == root.name || (isRoot(with.name) && isRoot(root.name))) {
			if err = root.merge(with); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	r := &resolver{parser: p, dir: filepath.Dir(file), from: root.child("include_from")}
	root.children = slices.DeleteFunc(root.children, func(c *element) bool {
		return !slices.Contains(sections, c.name)
	})
	// An unresolved <include> at the top level is ignored. Its content cannot be known, and usually has nothing to do
	// with Keeper.
	err = r.resolveChildren(root, "", 0)
	root.unknown = nil
	return root, err
}

// overridesOf lists the files of NAME.d and conf.d, sorted together.
func overridesOf(file string) ([]string, error) {
	var files []string
	for _, dir := range []string{
		strings.TrimSuffix(file, filepath.Ext(file)) + ".d", filepath.Join(filepath.Dir(file), "conf.d"),
	} {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w; run as a user who can read it, or name the ensembles with --keeper", err)
		}
		for _, entry := range entries {
			name := filepath.Join(dir, entry.Name())
			known := isYAML(name) || slices.Contains([]string{".xml", ".conf"}, strings.ToLower(filepath.Ext(name)))
			if info, err := os.Stat(name); known && err == nil && info.Mode().IsRegular() &&
				!strings.HasPrefix(entry.Name(), ".") {
				files = append(files, name)
			}
		}
	}
	if len(files) > maxFiles {
		return nil, fmt.Errorf("%s has more than %d override files", file, maxFiles)
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

type resolver struct {
	*parser
	dir string
	// from is <include_from>; includes is that file, once read.
	from, includes *element
}

func (r *resolver) resolveChildren(e *element, where string, depth int) error {
	var kept []*element
	for _, c := range e.children {
		keep, err := r.resolve(c, where+"<"+c.name+">", depth+1)
		switch {
		case err != nil:
			return err
		case keep && c.name == "include":
			kept, e.unknown = append(kept, c.children...), cmp.Or(e.unknown, c.unknown)
		case keep:
			kept = append(kept, c)
		}
	}
	e.children = kept
	return nil
}

// resolve applies an element's substitution, and reports whether the element stays.
func (r *resolver) resolve(e *element, where string, depth int) (keep bool, err error) {
	if depth > maxDepth {
		return false, fmt.Errorf("substitutions in the config nest deeper than %d levels", maxDepth)
	}
	value, missing, err := r.lookUp(e)
	hasDefault := e.has("replace") && (len(e.children) > 0 || strings.TrimSpace(e.text) != "")
	switch {
	case err != nil:
		return false, err
	case e.has("from_zk"):
		e.unknown = fmt.Errorf("%s in the config comes from_zk %s, which keepermig does not read",
			where, e.attrs["from_zk"])
	case e.has("encrypted_by"):
		e.unknown = fmt.Errorf("%s in the config is encrypted", where)
	case value != nil:
		if e.has("replace") {
			e.text, e.children = "", nil
		}
		e.text, e.children = e.text+value.text, append(e.children, value.children...)
	case missing != "" && e.has("optional"):
		return false, nil
	// The server goes on with what the element itself holds, and so do we if it holds anything.
	case missing != "" && !hasDefault && (e.has("from_env") || len(e.children) == 0):
		e.unknown = fmt.Errorf("%s in the config comes from %s", where, missing)
	}
	return true, r.resolveChildren(e, where, depth)
}

// lookUp returns a copy of an element's substitution, or says what is missing.
func (r *resolver) lookUp(e *element) (value *element, missing string, err error) {
	if variable, wanted := e.attrs["from_env"]; wanted {
		text, set := os.LookupEnv(variable)
		if !set {
			return nil, "the variable " + variable + ", which is not set here", nil
		}
		if value, err = r.xml([]byte("<from_env>" + text + "</from_env>")); err != nil {
			value = &element{text: text}
		}
		return value, "", nil
	}
	name, wanted := e.attrs["incl"]
	if !wanted {
		return nil, "", nil
	}
	if err := r.readIncludes(); err != nil {
		return nil, fmt.Sprintf("the substitution %s, and %v", name, err), nil
	}
	value = r.includes.child(name)
	if value == nil {
		return nil, "the substitution " + name + ", which include_from lacks", nil
	}
	value, err = r.clone(value, 0)
	return value, "", err
}

func (r *resolver) readIncludes() (err error) {
	if r.includes != nil {
		return nil
	}
	file := defaultIncludes
	if r.from != nil {
		file = strings.TrimSpace(r.from.text)
		if r.from.has("from_env") {
			file = cmp.Or(os.Getenv(r.from.attrs["from_env"]), file)
		}
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(r.dir, file)
	}
	r.includes, err = r.file(file)
	return err
}

func (r *resolver) clone(e *element, depth int) (*element, error) {
	out, err := r.element(e.name, depth)
	if err != nil {
		return nil, err
	}
	out.attrs, out.text = e.attrs, e.text
	for _, c := range e.children {
		child, err := r.clone(c, depth+1)
		if err != nil {
			return nil, err
		}
		out.children = append(out.children, child)
	}
	return out, nil
}
