//! Tables as people save and edit them.

use fgpu_analysis::{
    AcceptanceRow, CellRow, PolicyRow, ResponseRow, Row, SharedResourceRow, VariationRow,
};

const CELLS: &str = "\
backend,device,partitions,mechanism,workload,interferer,samples,mean_us,p50_us,p99_us,max_us,\
baseline_us,normalized_runtime,slowdown_pct,confinement,coloring,submission,sms,colors,throughput,\
discarded,outputs,min_sm_mhz,throttled,baseline_throttled,mean_low_us,mean_high_us
cuda,h100,2,sm,mm,idle,9,20.5,20,22,22,10,1.025,0,green,,graph,64,,0.5,0,correct,1980,false,,20,21
cuda,h100,2,sm,mm,va,9,19.5,19,22,22,10,0.975,-4.9,green,,graph,64,,1.1,0,correct,1400,true,,19,20
";

fn with_lines(edit: impl Fn(&str) -> String) -> String {
    String::from_iter(CELLS.lines().map(|line| edit(line) + "\n"))
}

fn rows<R: Row>(lines: &[&str]) -> Result<Vec<R>, String> {
    R::from_csv(&format!("{}\n{}", R::HEADER, lines.join("\n"))).map_err(|it| it.to_string())
}

#[test]
fn a_table_that_was_saved_again_holds_the_same() {
    let clean = CellRow::from_csv(CELLS).unwrap();
    let row = &clean[1];
    assert_eq!(
        (row.slowdown_pct, row.sms, row.throttled, row.repeats),
        (-4.9, Some(64), Some(true), 1)
    );
    let (header, body) = CELLS.split_once('\n').unwrap();
    for text in [
        format!("\u{feff}{}", CELLS.replace('\n', "\r\n")),
        CELLS.replace('\n', "\r"),
        CELLS.replacen("cuda", "CUDA", 1),
        CELLS.replace("true", "TRUE").replace("false", "False"),
        CELLS.replace(",64,", ",64.0,").replace("20.5", "2.05E+01"),
        CELLS.replace(',', " , "),
        format!("{}\n{body}", header.to_uppercase()),
        with_lines(|line| format!(",,,\n\n{line}\n  ")),
        with_lines(|line| format!(",{line},\"a note, with a comma\",,")),
        with_lines(|line| format!("\"{}\"", line.replace(',', "\",\""))),
        with_lines(|line| Vec::from_iter(line.rsplit(',')).join(",")),
    ] {
        assert_eq!(CellRow::from_csv(&text).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let edited = |from, to| CELLS.replace(from, to);
    let long = format!(",{}/,", "é".repeat(10_000));
    let texts = [
        String::new(),
        CELLS.replace(',', ";").replace('.', ","),
        format!("Results\n{CELLS}"),
        edited("mean_low_us", "Mean_US"),
        edited("19.5", "19,5"),
        edited("19.5", "\"19,5\"").replace('\n', "\r\n\r\n"),
        edited("19.5", "NaN"),
        edited("19.5", "inf"),
        edited("19.5", "1e15"),
        edited("19.5", "-19.5"),
        edited("19.5", "195"),
        edited("-4.9", "-101"),
        edited("-4.9", "-4.9%"),
        edited("1400", "1.400"),
        edited("1400", "5000000000"),
        edited("true", "WAHR"),
        edited(",va,", ",../va,"),
        edited(",va,", &long),
        edited(",va,", ",idle,"),
        edited("correct,1400", "\u{1b}[2J,1400"),
        CELLS.replacen("cuda", "sim", 1),
    ];
    let refusals = texts.map(|text| CellRow::from_csv(&text).unwrap_err().to_string());
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn a_part_cannot_exceed_its_whole() {
    assert_eq!(
        rows::<AcceptanceRow>(&["sim,v100,a,equal,4,0.5,10,11,0,0,0"]).unwrap_err(),
        "line 2: `accepted` is more than `sets`"
    );
    assert_eq!(
        rows::<ResponseRow>(&["sim,v100,a,equal,mm,101,5"]).unwrap_err(),
        "line 2: `percent` is over 100"
    );
}

#[test]
fn sorted_rows_come_together_again() {
    let mixed = [
        "sim,a,DM,2,1",
        "sim,b,DM,1,2",
        "sim,a,SCSB,1,3",
        "sim,a,DM,1,4",
    ];
    let rows = rows::<SharedResourceRow>(&mixed).unwrap();
    let cycles = Vec::from_iter(rows.iter().map(|row| row.cycles));
    assert_eq!(cycles, [4.0, 1.0, 3.0, 2.0]);
}

#[test]
fn text_is_never_written_as_a_formula_and_numbers_keep_their_sign() {
    let mut policy = rows::<PolicyRow>(&["sim,v100,a,equal,sm,,,,,,,,,,,,,1,,,,,,,"]).unwrap();
    for formula in ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1+1"] {
        policy[0].refusal = Some(formula.into());
        let text = String::from_utf8(Row::to_csv(&policy)).unwrap();
        assert!(
            text.ends_with(&format!(",'{formula},,1,,,,,,,\n")),
            "{text}"
        );
    }
    let line = "sim,v100,2,sm,mm,-1.5,va,1.0,1.0\n";
    let variation = rows::<VariationRow>(&[line]).unwrap();
    assert!(Row::to_csv(&variation).ends_with(line.as_bytes()));
}
