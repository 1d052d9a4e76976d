package connect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/serverconfig"
	"github.com/keepermig/keepermig/keeper"
)

// keepers makes a client for each ensemble in the server's config or in the flags. The flags override the config.
func (s Settings) keepers(server serverconfig.Server, observe Observer) (map[string]*keeper.Client, error) {
	ensembles := maps.Clone(server.Ensembles)
	if ensembles == nil {
		ensembles = map[string]serverconfig.Ensemble{}
	}
	var given []string
	for _, address := range s.Keepers {
		config, err := keeper.ParseConfig(address)
		if err != nil {
			return nil, fmt.Errorf("--keeper: %w", err)
		}
		if slices.Contains(given, config.Name) {
			return nil, fmt.Errorf("--keeper names %s twice; put an ensemble's members in one flag, with commas, "+
				"and give other ensembles as NAME=HOST:PORT", config.Name)
		}
		given = append(given, config.Name)
		e := ensembles[config.Name]
		for i := range config.Members {
			config.Members[i].Secure = len(e.Members) > 0 && e.Members[0].Secure
		}
		e.Members, e.Root, e.NoAddress = config.Members, config.Root, nil
		ensembles[config.Name] = e
	}
	for flag, names := range map[string][]string{
		"--keeper-tls":           s.KeeperTLS,
		"--keeper-identity-file": slices.Collect(maps.Keys(byEnsemble(s.KeeperIdentityFiles))),
		"--keeper-password-file": slices.Collect(maps.Keys(byEnsemble(s.KeeperPasswordFiles))),
	} {
		for _, name := range names {
			if _, known := ensembles[name]; !known {
				return nil, fmt.Errorf("%s names the ensemble %s%s, which no --keeper gives",
					flag, name, text.DidYouMean(name, slices.Sorted(maps.Keys(ensembles))))
			}
		}
	}
	clients := map[string]*keeper.Client{}
	for _, name := range slices.Sorted(maps.Keys(ensembles)) {
		config, err := s.keeper(name, ensembles[name], server.TLS)
		if err != nil {
			return nil, err
		}
		clients[name] = keeper.New(observed(config, observe))
	}
	return clients, nil
}

func (s Settings) keeper(name string, e serverconfig.Ensemble, serverTLS serverconfig.TLS) (keeper.Config, error) {
	config := keeper.Config{
		Name: name, Members: slices.Clone(e.Members), Root: e.Root, Patience: s.Timeout, MaxListing: s.MaxListing,
		PlainReads: s.PlainReads,
	}
	if e.NoAddress != nil {
		return config, fmt.Errorf("%w; give that ensemble with --keeper %s=HOST:PORT[/ROOT]", e.NoAddress, name)
	}
	var err error
	if config.Identity, err = keeperSecret("identity", name, s.KeeperIdentityFiles, e.Identity); err != nil {
		return config, err
	}
	if config.Identity != "" && !strings.Contains(string(config.Identity), ":") {
		return config, fmt.Errorf("the identity for Keeper %s must be USER:PASSWORD", name)
	}
	if config.Password, err = keeperSecret("password", name, s.KeeperPasswordFiles, e.Password); err != nil {
		return config, err
	}
	if len(config.Password) > keeper.MaxPassword {
		return config, fmt.Errorf("the password for Keeper %s is longer than the %d bytes that Keeper's "+
			"handshake allows; a USER:PASSWORD belongs in --keeper-identity-file", name, keeper.MaxPassword)
	}
	secure := false
	for i := range config.Members {
		config.Members[i].Secure = config.Members[i].Secure || slices.Contains(s.KeeperTLS, name)
		secure = secure || config.Members[i].Secure
	}
	if secure {
		config.TLS, err = keeperTLS(TLSFiles{CA: s.KeeperCA, Cert: s.KeeperCert, Key: s.KeeperKey}, serverTLS)
	}
	return config, err
}

func observed(config keeper.Config, observe Observer) keeper.Config {
	if observe != nil {
		config.Observe = func(purpose keeper.Purpose, err error) { observe(config.Name, purpose, err) }
	}
	return config
}
