package model

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
)

const pdf = "application/pdf"

// MediaTypes are those of the files that a model can be shown.
var MediaTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", pdf}

// A File is an image or a PDF. It is stored in journals.
type File struct {
	Name string `json:"name,omitempty"`
	Data []byte `json:"base64"`
}

// IsMedia reports whether data is of one of the [MediaTypes], by its bytes, which is how vendors judge a file too.
func IsMedia(data []byte) bool { return slices.Contains(MediaTypes, File{Data: data}.mediaType()) }

func (f File) mediaType() string { return http.DetectContentType(f.Data) }
func (f File) base64() string    { return base64.StdEncoding.EncodeToString(f.Data) }
func (f File) url() string       { return "data:" + f.mediaType() + ";base64," + f.base64() }

// pdfName returns the file's name or a default, since OpenAI requires one.
func (f File) pdfName() string { return cmp.Or(f.Name, "file.pdf") }
