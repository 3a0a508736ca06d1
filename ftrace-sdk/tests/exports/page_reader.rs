//! Reads `trace.dat` and raw pages as other tools do: by what the file says of itself.

use std::collections::BTreeMap;

use regex::Regex;

pub const PAGE: usize = 4096;

pub struct Dat {
    /// Everything before the count of CPUs.
    pub header: Vec<u8>,
    pub formats: BTreeMap<u64, Format>,
    pub symbols: BTreeMap<u64, String>,
    pub threads: String,
    /// The pages of each CPU.
    pub cpus: Vec<Vec<u8>>,
}

pub struct Format {
    pub text: String,
    /// Each field's C type, name, offset and size.
    fields: Vec<(String, String, usize, usize)>,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub time: u64,
    pub lost: u64,
    pub name: String,
    pub fields: BTreeMap<String, String>,
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> &'a [u8] {
        self.0.split_off(..count).unwrap()
    }

    fn number(&mut self, size: usize) -> u64 {
        self.take(size).iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn word(&mut self) -> &'a str {
        let len = self.0.iter().position(|&byte| byte == 0).unwrap();
        str::from_utf8(&self.take(len + 1)[..len]).unwrap()
    }

    fn text(&mut self, size_of_len: usize) -> &'a str {
        let len = self.number(size_of_len);
        str::from_utf8(self.take(len as usize)).unwrap()
    }

    fn formats(&mut self) -> Vec<(u64, Format)> {
        let field = Regex::new(r"field:(.+) (\w+)(?:\[\])?;\toffset:(\d+);\tsize:(\d+);").unwrap();
        let format = |text: &str| {
            let fields = field
                .captures_iter(text)
                .map(|c| (c[1].into(), c[2].into(), c[3].parse().unwrap(), c[4].parse().unwrap()));
            let id = text.lines().nth(1).unwrap()["ID: ".len()..].parse().unwrap();
            (id, Format { text: text.into(), fields: fields.collect() })
        };
        (0..self.number(4)).map(|_| format(self.text(8))).collect()
    }
}

impl Dat {
    pub fn read(path: &str) -> Self {
        let file = ftrace_sdk::fs::read(path).unwrap();
        let mut input = Input(&file);
        assert_eq!(input.take(18), b"\x17\x08\x44tracing6\0\0\x08\0\x10\0\0");
        for name in ["header_page", "header_event"] {
            assert_eq!(input.word(), name);
            assert_eq!(
                input.text(8),
                ftrace_sdk::fs::read_to_string(&format!("events/{name}")).unwrap()
            );
        }
        let mut formats = BTreeMap::from_iter(input.formats());
        for _ in 0..input.number(4) {
            input.word();
            formats.extend(input.formats());
        }
        let symbols = input.text(4).lines().map(|line| line.split_once(" t ").unwrap());
        let symbols = symbols
            .map(|(address, name)| (u64::from_str_radix(address, 16).unwrap(), name.into()))
            .collect();
        assert_eq!(input.text(4), "");
        let threads = input.text(8).to_owned();
        let header = file[..file.len() - input.0.len()].to_vec();

        let (count, mut end) = (input.number(4), 0);
        assert_eq!(input.word(), "flyrecord");
        let mut pages = || {
            let (offset, size) = (input.number(8) as usize, input.number(8) as usize);
            assert!(offset % PAGE == 0 && offset >= end);
            end = offset + size;
            file[offset..end].to_vec()
        };
        let cpus = (0..count).map(|_| pages()).collect();
        assert_eq!(end, file.len());
        Self { header, formats, symbols, threads, cpus }
    }

    /// The records of all CPUs, by time.
    pub fn records(&self) -> Vec<Record> {
        let mut records = Vec::new();
        for pages in &self.cpus {
            assert_eq!(pages.len() % PAGE, 0);
            pages.chunks(PAGE).for_each(|page| self.read_page(page, &mut records));
        }
        records.sort_by_key(|record| record.time);
        records
    }

    fn read_page(&self, page: &[u8], records: &mut Vec<Record>) {
        let mut page = Input(page);
        let (mut time, commit) = (page.number(8), page.number(8));
        let mut data = Input(page.take(commit as usize % (1 << 27)));
        let mut lost = if commit >> 30 == 3 { page.number(8) } else { 0 };
        while !data.0.is_empty() {
            let head = data.number(4);
            time += head >> 5;
            let len = match head % 32 {
                30 => {
                    time += data.number(4) << 27;
                    continue;
                }
                0 => data.number(4) - 4,
                words => words * 4,
            };
            let payload = data.take(len as usize);
            let format = &self.formats[&Input(payload).number(2)];
            let name = format.text.lines().next().unwrap()["name: ".len()..].into();
            let field = |(c_type, name, offset, size): &(String, String, _, _)| {
                (name.clone(), self.field(payload, c_type, *offset, *size))
            };
            records.push(Record {
                time,
                lost,
                name,
                fields: format.fields.iter().map(field).collect(),
            });
            lost = 0;
        }
    }

    fn field(&self, payload: &[u8], c_type: &str, offset: usize, size: usize) -> String {
        let number = Input(&payload[offset..]).number(size);
        let located = || &payload[number as usize % (1 << 16)..][..number as usize >> 16];
        let symbol = |bytes| self.symbols[&Input(bytes).number(8)].as_str();
        match (c_type, size) {
            ("__data_loc char[]", _) => Input(located()).word().into(),
            ("__data_loc u8[]", _) => format!("{:02x?}", located()),
            ("char", 0) => Input(&payload[offset..]).word().into(),
            ("unsigned long", 0) => {
                payload[offset..].chunks(8).map(symbol).collect::<Vec<_>>().join(" ")
            }
            ("unsigned long", _) => symbol(&payload[offset..]).into(),
            _ if c_type.starts_with("unsigned") => number.to_string(),
            _ => ((number as i64) << (64 - 8 * size) >> (64 - 8 * size)).to_string(),
        }
    }
}
