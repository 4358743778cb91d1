//! The local calls of an attached guard.

use std::cell::Cell;
use std::path::PathBuf;

use naysayer_attach::internal;
use naysayer_attach::key::KeyError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PySequence, PyTuple};

use crate::key::{self, BadKeyError, PlainKey};

/// The half of a `Guard` that reads shared memory.
#[pyclass(frozen, subclass, module = "naysayer._native")]
pub(crate) struct Reader {
    /// Empty during a call. No call runs Python code meanwhile, unless an allocation starts the
    /// collector. Whoever then finds it empty maps the file again, so there is no lock for a thread to
    /// wait on, or for a forked child to inherit.
    slot: Slot,
    folder: PathBuf,
    name: String,
}

struct Slot(Cell<Option<Box<internal::Reader>>>);

// SAFETY: only `with_reader` touches it, under the interpreter's lock, which this module declares
// that it needs. A wheel for the stable ABI does not load in an interpreter that has none.
#[allow(unsafe_code)]
unsafe impl Sync for Slot {}

#[pymethods]
impl Reader {
    #[new]
    fn new(folder: PathBuf, name: String) -> Self {
        Self {
            slot: Slot(Cell::new(None)),
            folder,
            name,
        }
    }

    /// Asks only the filter: False is "absent", and True is "maybe". It never waits.
    #[pyo3(signature = (key, /))]
    pub(crate) fn may_exist(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.ask(key, |reader, key| reader.may_exist(key))
    }

    /// `may_exist` for each key, which is faster than asking one by one.
    #[pyo3(signature = (keys, /))]
    fn may_exist_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PySequence>> {
        let py = keys.py();
        let maybe = match self.probe_simple_list(keys) {
            Some(maybe) => maybe,
            None => {
                let keys = key::collect(keys)?;
                (self.probe_any(&keys)).map_err(|error| self.blame(&keys).unwrap_or(error))?
            }
        };
        // The stable ABI sets an item by a call, and most answers are "absent".
        let answers = PyList::new(py, [false])?
            .as_sequence()
            .repeat(maybe.len())?;
        let list = answers.cast::<PyList>()?;
        for (place, _) in maybe.iter().enumerate().filter(|(_, maybe)| **maybe) {
            list.set_item(place, true)?;
        }
        Ok(answers)
    }

    /// Whether the filter can say "absent" now.
    fn is_fresh(&self, py: Python<'_>) -> bool {
        self.with_reader(py, internal::Reader::is_fresh)
    }

    /// The key as the server's commands take it.
    fn _delimited<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        let text = self.ask(key, |reader, key| reader.to_delimited(key))?;
        Ok(PyBytes::new(key.py(), &text))
    }

    /// Maps the guard's present file.
    fn _look(&self, py: Python<'_>) {
        self.with_reader(py, internal::Reader::look);
    }

    /// Why there is no file to answer from.
    fn _doubt(&self, py: Python<'_>) -> Option<String> {
        self.with_reader(py, |reader| {
            let doubt = reader.key_format().err()?;
            Some(format!("{}: {doubt}", reader.path().display()))
        })
    }
}

impl Reader {
    #[inline(always)]
    pub(crate) fn with_reader<T>(
        &self,
        _locked: Python<'_>,
        ask: impl FnOnce(&mut internal::Reader) -> T,
    ) -> T {
        let mut reader = self.slot.0.take().unwrap_or_else(|| self.open());
        let answer = ask(&mut reader);
        // One that was opened meanwhile has looked at the folder more recently.
        if let Some(newer) = self.slot.0.replace(Some(reader)) {
            self.slot.0.set(Some(newer));
        }
        answer
    }

    #[cold]
    fn open(&self) -> Box<internal::Reader> {
        Box::new(internal::Reader::new(&self.folder, &self.name))
    }

    #[allow(unsafe_code)]
    fn probe_simple_list(&self, keys: &Bound<'_, PyAny>) -> Option<Vec<bool>> {
        let list = keys.cast_exact::<PyList>().ok()?;
        self.with_reader(list.py(), |reader| {
            // SAFETY: the reader runs no Python code, and stops at the first `None`.
            reader.try_may_exist_many(unsafe { key::simple_keys(list) })
        })
    }

    fn probe_any(&self, keys: &Bound<'_, PyTuple>) -> PyResult<Vec<bool>> {
        let py = keys.py();
        let probe = |keys: &Bound<'_, PyTuple>| {
            self.with_reader(py, |reader| {
                reader.may_exist_many(keys.iter_borrowed().map(PlainKey))
            })
        };
        probe(keys).or_else(|_| {
            let columns = self.columns(py)?;
            let converted = keys.iter().map(|key| convert(&key, &columns));
            probe(&PyTuple::new(py, converted.collect::<PyResult<Vec<_>>>()?)?).map_err(bad_key)
        })
    }

    /// The error of the first bad key among several, with its place.
    #[cold]
    fn blame(&self, keys: &Bound<'_, PyTuple>) -> Option<PyErr> {
        let py = keys.py();
        let refusal = |(place, key)| Some((place, self._delimited(&key).err()?));
        let (place, error) = keys.iter().enumerate().find_map(refusal)?;
        (keys.len() > 1 && error.is_instance_of::<BadKeyError>(py))
            .then(|| BadKeyError::new_err(format!("keys[{place}]: {}", error.value(py))))
    }

    /// Tries the key as it is, and then converted.
    fn ask<T>(
        &self,
        key: &Bound<'_, PyAny>,
        ask: impl Fn(&mut internal::Reader, PlainKey<'_, '_>) -> Result<T, KeyError>,
    ) -> PyResult<T> {
        let py = key.py();
        let attempt = |key: &Bound<'_, PyAny>| {
            self.with_reader(py, |reader| ask(reader, PlainKey(key.as_borrowed())))
        };
        attempt(key).or_else(|_| attempt(&convert(key, &self.columns(py)?)?).map_err(bad_key))
    }

    /// Each column's name and type, or none while they are not known.
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let format = self.with_reader(py, |reader| reader.key_format().ok().cloned());
        let Some(format) = format else {
            return Ok(PyTuple::empty(py));
        };
        PyTuple::new(py, format.columns().map(|(name, kind)| (name, kind.name())))
    }
}

fn convert<'py>(
    key: &Bound<'py, PyAny>,
    columns: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    key::converters(key.py())?.call_method1("for_guard", (key, columns))
}

fn bad_key(error: KeyError) -> PyErr {
    BadKeyError::new_err(error.to_string())
}
