package config

import (
	"path/filepath"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
)

// This file reads one part of a config, for the commands that only look for a gateway or for
// its history. They run in shells that lack the gateway's secrets, and while its file has a
// mistake in some other part.

func loadPart(path string, read func(l *loader, top yamldoc.Mapping)) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	file, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	doc, err := yamldoc.Parse(path, text)
	if err != nil {
		return err
	}
	l := newLoader(filepath.Dir(file))
	l.name, l.machine = path, thisMachine()
	doc.Expand = func(s string) (string, error) { return expand(s, l.lookupEnv) }
	switch top := doc.Root().Mapping(); {
	case !top.Get("version").Version(formatVersion):
	case !top.Get("models").IsSet():
		doc.Root().Errorf(`the file has no "models"; name a gateway's config`)
	default:
		read(l, top)
	}
	return doc.Err()
}

// LoadClientEndpoint locates the client port of a config file.
func LoadClientEndpoint(path string) (Endpoint, error) {
	return loadEndpoint(path, DefaultListen, func(top yamldoc.Mapping) yamldoc.Mapping { return top })
}

// LoadAdminEndpoint locates the admin port of a config file.
func LoadAdminEndpoint(path string) (Endpoint, error) {
	return loadEndpoint(path, DefaultAdminListen, adminFields)
}

func adminFields(top yamldoc.Mapping) yamldoc.Mapping {
	return top.Get("admin").SecretFields("listen", "token", "token_file", "tls")
}

func loadEndpoint(path, fallback string, section func(top yamldoc.Mapping) yamldoc.Mapping) (port Endpoint, err error) {
	err = loadPart(path, func(l *loader, top yamldoc.Mapping) {
		fields := section(top)
		port = endpoint(readListen(fields.Get("listen"), fallback), l.readPortTLS(fields.Get("tls")))
	})
	return port, err
}

// LoadAdminToken returns the admin token of a config file, which may have none.
func LoadAdminToken(path string) (token string, err error) {
	err = loadPart(path, func(l *loader, top yamldoc.Mapping) {
		admin := adminFields(top)
		l.Admin.Token = admin.Get("token").Line()
		l.readTokenFile(admin.Get("token_file"))
		token = l.Admin.Token
	})
	return token, err
}

// LoadAdminTokenFile returns the path that a config file has as admin.token_file, if any.
func LoadAdminTokenFile(path string) (file string, err error) {
	err = loadPart(path, func(l *loader, top yamldoc.Mapping) { file = l.path(adminFields(top).Get("token_file")) })
	return file, err
}

// LoadHistoryDir returns the path that a config file has as history.dir, if any. A history that
// is turned off is an error, since the default folder would be some other gateway's.
func LoadHistoryDir(path string) (dir string, err error) {
	err = loadPart(path, func(l *loader, top yamldoc.Mapping) {
		l.readHistory(top.Get("history"))
		if dir = l.History.Dir; l.History.Disabled {
			top.Get("history").Errorf("is off, so this gateway keeps none; turn it on, or name an earlier history's folder with --dir")
		}
	})
	return dir, err
}
