package connect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/serverconfig"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// keepers lays the flags over the server's config, ensemble by ensemble.
func (s Settings) keepers(server serverconfig.Server) (map[string]*keeper.Client, error) {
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
			return nil, fmt.Errorf("--keeper names %s twice; put an ensemble's members in one flag, with commas, and give other ensembles as NAME=HOST:PORT", config.Name)
		}
		given = append(given, config.Name)
		e := ensembles[config.Name]
		for i := range config.Members {
			config.Members[i].Secure = len(e.Members) > 0 && e.Members[0].Secure
		}
		e.Members, e.Root, e.NoAddress = config.Members, config.Root, nil
		ensembles[config.Name] = e
	}
	identityFiles := map[string]string{}
	for _, value := range s.IdentityFiles {
		name, file, named := strings.Cut(value, "=")
		if !named {
			name, file = s3queue.DefaultKeeper, value
		}
		identityFiles[name] = file
	}
	for _, name := range slices.AppendSeq(slices.Clone(s.SecureKeepers), maps.Keys(identityFiles)) {
		if _, known := ensembles[name]; !known {
			return nil, fmt.Errorf("--keeper-tls or --keeper-identity-file names the ensemble %s, which no --keeper gives", name)
		}
	}
	clients := map[string]*keeper.Client{}
	for _, name := range slices.Sorted(maps.Keys(ensembles)) {
		config, err := s.keeper(name, ensembles[name], identityFiles[name], server.TLS)
		if err != nil {
			return nil, err
		}
		clients[name] = keeper.New(config)
	}
	return clients, nil
}

func (s Settings) keeper(name string, e serverconfig.Ensemble, identityFile string, serverTLS serverconfig.TLS) (keeper.Config, error) {
	config := keeper.Config{Name: name, Members: slices.Clone(e.Members), Root: e.Root, Patience: s.Patience, MaxListing: s.MaxListing, PlainReads: s.PlainReads}
	if s.Observe != nil {
		config.Observe = func(purpose keeper.Purpose, err error) { s.Observe(name, purpose, err) }
	}
	variable := "KEEPERMIG_KEEPER_IDENTITY"
	if name != s3queue.DefaultKeeper {
		variable += "_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
	}
	identity, err := secret(identityFile, variable)
	switch {
	case err != nil:
		return config, err
	case e.NoAddress != nil:
		return config, fmt.Errorf("%w; give that ensemble with --keeper %s=HOST:PORT[/ROOT]", e.NoAddress, name)
	case identity == "" && e.NoIdentity != nil:
		return config, fmt.Errorf("%w; give the identity with --keeper-identity-file %s=FILE or in %s", e.NoIdentity, name, variable)
	case identity != "" && !strings.Contains(identity, ":"):
		return config, fmt.Errorf("the identity for Keeper %s must be USER:PASSWORD", name)
	}
	config.Identity = cmp.Or(keeper.Secret(identity), e.Identity)
	secure := false
	for i := range config.Members {
		config.Members[i].Secure = config.Members[i].Secure || slices.Contains(s.SecureKeepers, name)
		secure = secure || config.Members[i].Secure
	}
	if secure {
		config.TLS, err = keeperTLS(s.KeeperTLS, serverTLS)
	}
	return config, err
}
