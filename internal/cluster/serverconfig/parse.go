package serverconfig

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Limits on a config. The server's own default file has 100 kB and 1,000 elements.
const (
	maxFileSize = 2_000_000
	maxFiles    = 1000
	maxElements = 200_000
	maxDepth    = 64
)

// parser counts the elements of all the files of one config.
type parser struct{ elements int }

func (p *parser) element(name string, depth int) (*element, error) {
	p.elements++
	if p.elements > maxElements || depth > maxDepth {
		return nil, fmt.Errorf("it is above the limit of %d elements or %d levels", maxElements, maxDepth)
	}
	return &element{name: name, attrs: map[string]string{}}, nil
}

func isYAML(file string) bool {
	extension := strings.ToLower(filepath.Ext(file))
	return extension == ".yaml" || extension == ".yml"
}

func (p *parser) file(file string) (*element, error) {
	data, err := text.ReadFile(file, maxFileSize)
	if err != nil {
		return nil, err
	}
	parse := p.xml
	if isYAML(file) {
		parse = p.yaml
	}
	root, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; mend the file, or name the ensembles with --keeper", file, err)
	}
	return root, nil
}

// xml parses an XML config. Its errors give only the line number, because the text on that line may be a password.
func (p *parser) xml(data []byte) (*element, error) {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = func(label string, in io.Reader) (io.Reader, error) {
		encoding, err := htmlindex.Get(label)
		if err != nil || strings.HasPrefix(strings.ToLower(label), "utf") {
			return in, nil //nolint:nilerr // UTF-16 has been decoded already, and the rest is tried as UTF-8
		}
		return encoding.NewDecoder().Reader(in), nil
	}
	document := &element{}
	open := []*element{document}
	var texts [][]byte
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(document.children) == 1 {
			return document.children[0], nil
		}
		if err != nil {
			line, _ := decoder.InputPos()
			return nil, fmt.Errorf("it is not well-formed XML with one root, at line %d", line)
		}
		switch top := open[len(open)-1]; t := token.(type) {
		case xml.StartElement:
			e, err := p.element(t.Name.Local, len(open))
			if err != nil {
				return nil, err
			}
			for _, attr := range t.Attr {
				e.attrs[attr.Name.Local] = attr.Value
			}
			top.children, open, texts = append(top.children, e), append(open, e), append(texts, nil)
		case xml.EndElement:
			top.text, open, texts = string(texts[len(texts)-1]), open[:len(open)-1], texts[:len(texts)-1]
		case xml.CharData:
			if len(texts) > 0 {
				texts[len(texts)-1] = append(texts[len(texts)-1], t...)
			}
		}
	}
}

var (
	yamlLine = regexp.MustCompile(`line \d+`)
	// The YAML library builds all its nodes before we can count them. So the punctuation that can start a node is
	// counted first.
	yamlMarks = []byte(":-,[{")
)

func (p *parser) yaml(data []byte) (*element, error) {
	marks := 0
	for _, mark := range yamlMarks {
		marks += bytes.Count(data, []byte{mark})
	}
	if marks > maxElements {
		return nil, fmt.Errorf("it is above the limit of %d elements", maxElements)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil,
			errors.New(strings.TrimSuffix("it is not valid YAML, at "+yamlLine.FindString(err.Error()), ", at "))
	}
	root := &element{name: "clickhouse", attrs: map[string]string{}}
	if len(document.Content) == 0 {
		return root, nil
	}
	if err := p.fill(root, document.Content[0], 1); err != nil {
		return nil, err
	}
	if len(root.children) == 1 && isRoot(root.children[0].name) {
		return root.children[0], nil
	}
	return root, nil
}

func isRoot(name string) bool { return name == "clickhouse" || name == "yandex" }

// fill maps YAML onto elements as the server does: "@name" is an attribute,
// "#text" the text, and a list repeats its key.
func (p *parser) fill(e *element, node *yaml.Node, depth int) error {
	for node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
		e.text = node.Value
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i].Value, node.Content[i+1]
		for value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		items := []*yaml.Node{value}
		switch {
		case strings.HasPrefix(key, "@"):
			e.attrs[key[1:]], items = value.Value, nil
		case key == "#text":
			e.text, items = value.Value, nil
		case value.Kind == yaml.SequenceNode:
			items = value.Content
		}
		for _, item := range items {
			child, err := p.element(key, depth)
			if err == nil {
				err = p.fill(child, item, depth+1)
			}
			if err != nil {
				return err
			}
			e.children = append(e.children, child)
		}
	}
	return nil
}
