// Package serverconfig finds the Keepers in a ClickHouse server's config files,
// merging and substituting as the server does.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package serverconfig

import (
	"cmp"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/keepermig/keepermig/keeper"
)

// Server is what keepermig needs of a config.
type Server struct {
	// Ensembles holds "default" and the auxiliary ones.
	Ensembles map[string]Ensemble
	TLS       TLS
	// LocalDSN reaches the server from its own host; it is empty if no port is configured.
	LocalDSN string
}

// Ensemble is one Keeper. A value that could not be resolved becomes an error only if no flag replaces it.
type Ensemble struct {
	Members            []keeper.Member
	Root               string
	Identity, Password Credential
	NoAddress          error
}

// Credential is a secret of the config, or the reason why it cannot be had.
type Credential struct {
	Value   keeper.Secret
	Unknown error
}

func credential(section *element, name string) Credential {
	leaf := section.child(name)
	if leaf == nil {
		return Credential{}
	}
	return Credential{Value: keeper.Secret(strings.TrimSpace(leaf.text)), Unknown: leaf.unknown}
}

// TLS is the server's <openSSL><client>.
type TLS struct {
	CA, Cert, Key string
	// The server always checks a certificate's chain, unless NoVerification,
	// and its host name only if VerifiesName.
	NoVerification, VerifiesName bool
	Unknown                      error
}

// Load reads a main config file with its config.d and conf.d.
func Load(file string) (Server, error) {
	root, err := preprocess(file)
	if err != nil {
		return Server{}, err
	}
	s := Server{
		Ensembles: map[string]Ensemble{}, TLS: clientTLS(root.child("openSSL")),
		LocalDSN: localDSN(root),
	}
	main := cmp.Or(root.child("zookeeper"), root.child("keeper"))
	if main != nil {
		s.Ensembles["default"] = ensemble(main)
	} else if embedded := root.child("keeper_server"); embedded != nil {
		s.Ensembles["default"] = embeddedEnsemble(embedded)
	}
	if auxiliaries := root.child("auxiliary_zookeepers"); auxiliaries != nil {
		if auxiliaries.unknown != nil {
			return s, fmt.Errorf("%w; name the ensembles with --keeper instead of --server-config", auxiliaries.unknown)
		}
		for _, aux := range auxiliaries.children {
			if _, taken := s.Ensembles[aux.name]; !taken {
				s.Ensembles[aux.name] = ensemble(aux)
			}
		}
	}
	if len(s.Ensembles) == 0 {
		return s, fmt.Errorf("%s and its config.d have no <zookeeper> section; "+
			"name the server's main config file, or use --keeper", file)
	}
	return s, nil
}

// values reads leaves, and remembers the first that could not be resolved.
type values struct{ unknown error }

func (v *values) of(parent *element, name, fallback string) string {
	leaf := parent.child(name)
	if parent != nil {
		v.unknown = cmp.Or(v.unknown, parent.unknown)
	}
	if leaf == nil {
		return fallback
	}
	v.unknown = cmp.Or(v.unknown, leaf.unknown)
	return strings.TrimSpace(leaf.text)
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
}

func (v *values) member(host, port string, secure bool) keeper.Member {
	host, prefixed := strings.CutPrefix(host, "secure://")
	if n, err := strconv.Atoi(port); v.unknown == nil && (host == "" || err != nil || n < 1 || n > 65535) {
		v.unknown = fmt.Errorf("the config has a Keeper node with host %q and port %q", host, port)
	}
	return keeper.Member{Addr: net.JoinHostPort(strings.Trim(host, "[]"), port), Secure: secure || prefixed}
}

func ensemble(section *element) Ensemble {
	e := Ensemble{Identity: credential(section, "identity"), Password: credential(section, "password")}
	var address values
	for _, node := range section.children {
		if strings.HasPrefix(node.name, "node") {
			secure := node.child("secure") != nil &&
				(address.of(node, "secure", "") == "" || isTrue(address.of(node, "secure", "")))
			e.Members = append(e.Members,
				address.member(address.of(node, "host", ""), address.of(node, "port", "2181"), secure))
		}
	}
	e.Root = strings.TrimSuffix(path.Clean("/"+address.of(section, "root", "")), "/")
	e.NoAddress = address.unknown
	if e.NoAddress == nil && len(e.Members) == 0 {
		e.NoAddress = fmt.Errorf("<%s> in the config has no <node>", section.name)
	}
	return e
}

// embeddedEnsemble is the Keeper that runs inside the servers themselves.
func embeddedEnsemble(section *element) Ensemble {
	e := Ensemble{Password: credential(section, "password")}
	var v values
	securePort := v.of(section, "tcp_port_secure", "")
	port := cmp.Or(securePort, v.of(section, "tcp_port", ""))
	if raft := section.child("raft_configuration"); raft != nil {
		for _, server := range raft.children {
			if strings.HasPrefix(server.name, "server") {
				e.Members = append(e.Members, v.member(v.of(server, "hostname", ""), port, securePort != ""))
			}
		}
	}
	e.NoAddress = v.unknown
	if e.NoAddress == nil && len(e.Members) == 0 {
		e.NoAddress = fmt.Errorf("<keeper_server> in the config has no <raft_configuration><server>")
	}
	return e
}

func clientTLS(openSSL *element) TLS {
	var v values
	client := openSSL.child("client")
	v.of(openSSL, "client", "") // either may come from elsewhere
	t := TLS{
		CA: v.of(client, "caConfig", ""), Cert: v.of(client, "certificateFile", ""),
		Key: v.of(client, "privateKeyFile", ""),
	}
	t.NoVerification = strings.EqualFold(v.of(client, "verificationMode", ""), "none") ||
		v.of(client.child("invalidCertificateHandler"), "name", "") == "AcceptCertificateHandler"
	t.VerifiesName = client == nil || isTrue(v.of(client, "extendedVerification", ""))
	t.Unknown = v.unknown
	return t
}

func localDSN(root *element) string {
	var v values
	if port := v.of(root, "tcp_port", ""); port != "" {
		return "clickhouse://localhost:" + port
	}
	if port := v.of(root, "http_port", ""); port != "" {
		return "http://localhost:" + port
	}
	return ""
}
