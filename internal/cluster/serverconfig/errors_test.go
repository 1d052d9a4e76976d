package serverconfig_test

import (
	"fmt"
	"strings"
	"testing"
)

// Loading goes on, since a flag may stand in for the value.
func TestAnUnresolvableValueIsNotedWithItsElement(t *testing.T) {
	unset(t, "NOT_SET")
	cases{
		"from_zk": {files{"config.xml": config(`<zookeeper from_zk="/config/zk"/>`)},
			"default= (<zookeeper> in the config comes from_zk /config/zk, which keepermig does not read)"},
		"incl": {files{
			"config.xml": config(`<include_from>i.xml</include_from><zookeeper incl="nowhere"/>`), "i.xml": config(""),
		}, "default= (<zookeeper> in the config comes from the substitution nowhere, which include_from lacks)"},
		"from_env": {files{"config.xml": zookeeper(node + `<identity from_env="NOT_SET"/>`)},
			"default=a:1 (<zookeeper><identity> in the config comes from the variable NOT_SET, which is not set here)"},
		"encrypted": {files{"config.xml": zookeeper(node + `<password encrypted_by="AES_128_GCM_SIV"/>`)},
			"default=a:1 (<zookeeper><password> in the config is encrypted)"},
		"no node": {files{"config.xml": zookeeper("")}, "default= (<zookeeper> in the config has no <node>)"},
		"bad port": {files{"config.xml": zookeeper("<node><host>a</host><port>65536</port></node>")},
			`default=a:65536 (the config has a Keeper node with host "a" and port "65536")`},
	}.giveEnsembles(t)
}

func TestAnUnusableConfigIsRejectedWithoutQuotingIt(t *testing.T) {
	const (
		mend   = "; mend the file, or name the ensembles with --keeper"
		limits = "it is above the limit of 200000 elements or 64 levels" + mend
	)
	for name, c := range (cases{
		"no Keeper": {files{"config.xml": config("")}, "config.xml and its config.d have no <zookeeper> section; " +
			"name the server's main config file, or use --keeper"},
		"broken XML": {files{"config.xml": zookeeper(node), "config.d/a.xml": zookeeper("\n<identity>u:&s3cret;")},
			"config.d/a.xml: it is not well-formed XML with one root, at line 2" + mend},
		"broken YAML": {files{"config.yaml": "zookeeper:\n  identity: s3cret: x\n"},
			"config.yaml: it is not valid YAML, at line 2" + mend},
		"remove with replace": {
			files{"config.xml": zookeeper(node), "config.d/a.xml": zookeeper(`<node remove="1" replace="1"/>`)},
			"config.d/a.xml: <node> has both remove and replace"},
		"too large": {files{"config.xml": config(strings.Repeat(" ", 2_000_000))},
			"read config.xml: it is larger than the limit of 2.0 MB"},
		"too many elements":  {files{"config.xml": config(strings.Repeat("<a/>", 200_000))}, "config.xml: " + limits},
		"too deep":           {files{"config.xml": config(nested(64))}, "config.xml: " + limits},
		"an alias of itself": {files{"config.yaml": "a: &a\n  b: *a\n"}, "config.yaml: " + limits},
		"a substitution of itself": {files{
			"config.xml": config(`<include_from>i.xml</include_from><zookeeper incl="loop"/>`),
			"i.xml":      config(`<loop><node incl="loop"/></loop>`),
		}, "substitutions in the config nest deeper than 64 levels"},
	}) {
		t.Run(name, func(t *testing.T) {
			if _, err := c.files.load(t); fmt.Sprint(err) != c.want {
				t.Errorf("got %v; want %s", err, c.want)
			}
		})
	}
}

func TestAConfigAtTheLimitOfDepthIsRead(t *testing.T) {
	cases{
		"64 levels": {files{"config.xml": config(nested(63) + "<zookeeper>" + node + "</zookeeper>")}, "default=a:1"},
	}.giveEnsembles(t)
}

func nested(levels int) string { return strings.Repeat("<a>", levels) + strings.Repeat("</a>", levels) }
